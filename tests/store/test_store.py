import subprocess
import sys

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from support import ask, refusal

from cueline.store.blob_backends import LocalBackend
from cueline.store.blobs import Blobs
from cueline.store.errors import DamagedError, LeaseError
from cueline.store.records import Draft, Provenance, State
from cueline.store.tables import metadata

pytestmark = pytest.mark.every_backend


def test_migrations_create_the_declared_tables(fresh):
    with fresh.store.db.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_store_of_a_later_release_is_left_alone(fresh):
    with fresh.store.db.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    for command in (["status"], ["db", "upgrade"]):
        assert "Upgrade cueline" in refusal(fresh, *command)


def test_a_failed_version_leaves_no_gap_in_the_numbers(fresh):
    versions = fresh.store.versions
    draft = Draft(versions.manifest(1), Provenance(method="coss"), {})
    with pytest.raises(KeyboardInterrupt), fresh.store.transaction():
        versions.add(draft, 1)
        raise KeyboardInterrupt
    assert versions.add(draft, 1) == 2


def test_equal_weights_are_stored_once(tmp_path):
    blobs, weights = (
        Blobs(LocalBackend(tmp_path)),
        [np.full(i + 1, i, np.float32) for i in range(12)],
    )
    key = blobs.put_weights(weights)
    assert blobs.put_weights([weight.copy() for weight in weights]) == key
    assert [w.tolist() for w in blobs.get_weights(key)] == [w.tolist() for w in weights]


def test_weights_that_equal_the_base_are_left_out_and_read_from_there(tmp_path):
    blobs, first = Blobs(LocalBackend(tmp_path)), [np.full(3, i, np.float32) for i in range(12)]
    base, later = blobs.put_weights(first), [*first[:10], first[10] + 1, first[11]]
    key = blobs.put_weights(later, base)
    assert np.array_equal(blobs.get_weights(key), later)
    assert len(blobs.get_arrays(key)) == 2  # The changed array, and the base's key.
    assert blobs.put_weights(first, base) == base


def test_a_flipped_bit_is_caught(tmp_path):
    blobs = Blobs(LocalBackend(tmp_path))
    key = blobs.put_weights([np.ones(100)])
    (file,) = tmp_path.glob("*/*")
    content = bytearray(file.read_bytes())
    content[-1] ^= 1
    file.write_bytes(content)
    with pytest.raises(DamagedError, match=key):
        blobs.get_weights(key)


def test_a_failed_transaction_leaves_nothing(adapted):
    store, before = adapted.store, ask(adapted, "status")
    with pytest.raises(KeyboardInterrupt), store.transaction():
        store.ledger.mark(store.ledger.entries(State.LEARNT).id, State.QUEUED)
        store.versions.move_live(1, None, "rollback", "me")
        raise KeyboardInterrupt
    assert ask(adapted, "status") | {"storage": before["storage"]} == before


def test_samples_load_in_the_order_asked_for(adapted):
    entries = adapted.store.ledger.entries(State.LEARNT)
    shuffled = entries[np.random.default_rng(0).permutation(len(entries))]
    assert adapted.store.ledger.load(shuffled.id).context.tolist() == shuffled.context.tolist()


def test_one_process_holds_the_lease_and_a_stale_token_is_refused(fresh):
    control = fresh.store.control
    with (
        control.lease() as token,
        pytest.raises(LeaseError, match="already trains"),
        control.lease(),
    ):
        pass
    with control.lease(), pytest.raises(LeaseError, match="taken over"):
        control.renew(token)


def test_reading_commands_import_neither_keras_nor_a_runtime(adapted):
    code = (
        "import sys; from cueline.daemon.cli.main import main\n"
        "for command in 'status,history,show 2,metrics,events,held list,rollback'.split(','):\n"
        "    main(command.split(), standalone_mode=False)\n"
        "sys.exit(str({'keras', 'tensorflow', 'onnxruntime'} & sys.modules.keys()))"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=adapted.folder, capture_output=True)
    assert done.stderr.decode().strip() == "set()"
