"""Whatever is done in a copy of a project leaves the original whole."""

import shutil
import stat

import pytest
from services import configure, moved, postgres_database
from support import (
    adapt,
    ask,
    copy,
    drop,
    orbit,
    refusal,
    reopen,
    request,
    running,
    save,
    wait_for,
)

from cueline.daemon import config
from cueline.daemon.ops.setup.init import init
from cueline.store.errors import ForeignError

WRITES = (["gc", "--keep-versions", 0], ["run", "--once"], ["run"], ["rollback"], ["pause"])


def contents(project):
    return sorted((item.name, item.size) for item in project.store.blobs.items())


def with_inbox(project, inbox):
    stream = project.settings.stream.model_copy(update={"inbox": inbox})
    file = project.folder / "config.yaml"
    config.write(file, project.settings.model_copy(update={"stream": stream}))
    return reopen(project.folder)


@pytest.fixture(params=["folder", "bucket", "sqlite", "postgres"])
def production(request, adapted, tmp_path):
    """A project with one part outside its folder."""
    store = {
        "folder": lambda: {"blobs": str(tmp_path / "blobs")},
        "bucket": lambda: {"blobs": request.getfixturevalue("bucket")},
        "sqlite": lambda: {"url": f"sqlite:///{tmp_path}/database/cueline.db"},
        "postgres": lambda: {"url": request.getfixturevalue("postgres").render_as_string(False)},
    }[request.param]()
    return moved(adapted, tmp_path / "production", **store)


def test_a_copy_that_shares_a_part_can_read_but_not_write(production, tmp_path):
    before = contents(production), ask(production, "events")
    duplicate = copy(production, tmp_path / "duplicate")
    file = drop(duplicate, orbit(100, 130, 300))
    for command in (*WRITES, ["ingest", file], ["backup", tmp_path / "backup"]):
        assert "cueline db claim" in refusal(duplicate, *command)
    assert ask(duplicate, "history") == ask(production, "history") and file.exists()
    assert (contents(production), ask(production, "events")) == before
    ask(production, "gc", "--keep-versions", 0)


def test_a_claim_hands_the_store_over(production, tmp_path):
    successor = copy(production, tmp_path / "successor")
    ask(successor, "db", "claim")
    assert ask(successor, "gc", "--keep-versions", 0)["thinned"]
    assert "cueline db claim" in refusal(production, "gc")


def test_a_renamed_project_needs_no_claim(production, tmp_path):
    production.store.db.engine.dispose()
    assert ask(reopen(production.folder.rename(tmp_path / "renamed")), "gc", "--keep-versions", 0)


def test_a_drill_takes_the_blobs_only_if_it_is_told_to(adapted, tmp_path):
    production = moved(adapted, tmp_path / "production", blobs=str(tmp_path / "blobs"))
    ask(production, "backup", backup := tmp_path / "backup")
    drill = configure(tmp_path / "drill", production.settings).parent
    assert "--claim" in refusal(production, "restore", backup, drill)
    assert not (drill / "state").exists() and ask(production, "gc")
    ask(production, "restore", backup, drill, "--claim")
    assert ask(reopen(drill), "gc") and "another copy" in refusal(production, "gc")


def test_a_cloned_postgres_database_does_not_own_the_bucket(adapted, postgres, bucket, tmp_path):
    production = moved(adapted, tmp_path / "production", url=str(postgres), blobs=bucket)
    assert ask(copy(production, tmp_path / "second machine"), "pause")
    with postgres_database(template=postgres.database) as clone:
        drill = configure(tmp_path / "drill", production.settings, url=str(clone)).parent
        assert "another copy" in refusal(reopen(drill), "gc", "--keep-versions", 0)


def test_no_copy_drill_or_other_project_empties_the_inbox(fresh, tmp_path):
    production = with_inbox(fresh, tmp_path / "camera")
    adapt(production)
    ask(production, "backup", tmp_path / "backup")
    file = drop(production, orbit(0, 1, 5))
    assert "stream.inbox" in refusal(copy(production, tmp_path / "duplicate"), "run", "--once")
    ask(production, "restore", tmp_path / "backup", tmp_path / "drill")
    assert (drill := reopen(tmp_path / "drill")).inbox == tmp_path / "drill/inbox"
    assert "stream.inbox" in refusal(with_inbox(drill, production.inbox), "run", "--once")
    with pytest.raises(ForeignError, match="another project"):
        source = save(tmp_path / "source.npz", orbit(0, 0, 30))
        options = {"stream": {"inbox": production.inbox, "domain_width": 1}}
        init(tmp_path / "other", source, None, options)
    assert file.exists()
    adapt(production)
    assert not file.exists()


def test_the_default_inbox_of_another_project_is_left_alone(fresh, tmp_path):
    drill = with_inbox(copy(fresh, tmp_path / "drill"), fresh.inbox)
    file = drop(fresh, orbit(0, 1, 5))
    assert "stream.inbox" in refusal(drill, "run", "--once") and file.exists()


@pytest.mark.parametrize("replaced", [False, True])
def test_a_project_that_is_moved_while_it_runs_acknowledges_nothing(fresh, tmp_path, replaced):
    def ingest(seed):
        samples = orbit(0, 1, 5, seed)
        message = request(samples["x"], samples["context"])
        return client.post(client.base_url.join("/ingest"), json=message, headers=headers)

    headers = {"Authorization": f"Bearer {fresh.token()}"}
    with running(fresh, "run", CUELINE_STORE__LEASE_SECONDS="1") as (_, client):
        assert ingest(0).status_code == 200
        project = reopen(fresh.folder.rename(tmp_path / "elsewhere"))
        if replaced:
            shutil.copytree(project.folder, tmp_path / "stand-in").rename(fresh.folder)
        assert ingest(1).status_code == 503
        wait_for(lambda: project.store.control.trainer() is None)
        assert client.post("infer", json=request(orbit(0, 0, 1)["x"])).status_code == 200
    assert fresh.folder.exists() == replaced
    assert project.store.ledger.streamed() == 5 and ask(project, "verify")["sound"]


def test_blobs_on_a_disk_that_is_not_mounted_stop_all_writes_until_they_are_back(fresh, tmp_path):
    ask(fresh, "backup", tmp_path / "backup")
    shutil.rmtree(root := fresh.store.blobs.backend.root)
    root.mkdir()
    with pytest.raises(ForeignError, match="does not hold"):
        fresh.store.events.add("paused", "")
    assert ask(fresh, "restore", tmp_path / "backup", "--blobs-only") == {"lost": []}
    assert ask(fresh, "pause")


def test_other_users_can_read_no_part_of_a_store_or_backup(fresh_template, tmp_path):
    ask(fresh_template, "backup", tmp_path / "backup")
    ask(fresh_template, "restore", tmp_path / "backup", again := tmp_path / "again")
    adapt(reopen(again), orbit(0, 1, 5))
    for folder in (fresh_template.folder, tmp_path / "backup", again):
        paths = (folder / "config.yaml", folder / "state", *folder.glob("state/**/*"))
        assert [path for path in paths if path.stat().st_mode & 0o077] == []
    assert stat.S_IMODE((again / "processed").stat().st_mode) == 0o700


def test_new_blobs_get_the_permissions_of_their_folder(fresh):
    (root := fresh.store.blobs.backend.root).chmod(0o770)
    key = fresh.store.blobs.put(b"for the group")
    assert stat.S_IMODE((root / key[:2] / key).stat().st_mode) == 0o660


def test_a_second_database_in_the_same_project_does_not_own_its_blobs(fresh, monkeypatch):
    ask(fresh, "pause")
    fresh.store.db.engine.dispose()
    shutil.copy(fresh.store.db.file, fresh.folder / "state/try.db")
    monkeypatch.setenv("CUELINE_STORE__URL", "sqlite:///state/try.db")
    assert "another copy" in refusal(fresh, "gc")


def test_an_outdated_copy_asks_before_it_claims(production, tmp_path):
    outdated = copy(production, tmp_path / "outdated")
    ask(production, "ingest", save(tmp_path / "new.npz", orbit(100, 101, 5)))
    assert "outdated copy" in refusal(outdated, "db", "claim") and ask(production, "gc")
    assert ask(outdated, "db", "claim", "--yes")
