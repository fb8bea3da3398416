import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import sqlalchemy as sa
from services import configure
from support import (
    accuracy,
    adapt,
    ask,
    blob_file,
    cli,
    orbit,
    predict,
    refusal,
    reopen,
    running,
    save,
)

from cueline.daemon.ops.setup.init import init
from cueline.daemon.ops.storage import backup as backups
from cueline.store.errors import CuelineError
from cueline.store.tables import chunks, samples

TEST = orbit(0, 100, 50, seed=2)


def problems(project):
    result = cli(project, "verify", "--json")
    report = json.loads(result.stdout)
    assert result.exit_code == (not report["sound"])
    return report["problems"]


@pytest.mark.every_backend
def test_a_restored_store_is_the_same_and_carries_on(adapted, tmp_path):
    adapt(adapted, orbit(230, 235, 50))
    ask(adapted, "backup", tmp_path / "backup")
    (tmp_path / "again").mkdir()
    (tmp_path / "again" / "config.yaml").write_text("name: moved")
    ask(adapted, "restore", tmp_path / "backup", tmp_path / "again")
    again = reopen(tmp_path / "again")
    assert (again.settings.name, again.settings.stream.period) == ("moved", 360)
    for command in (["history"], ["metrics"], ["held", "list"]):
        assert ask(again, *command) == ask(adapted, *command)
    assert np.array_equal(
        predict(again, TEST)["probabilities"], predict(adapted, TEST)["probabilities"]
    )
    adapt(again, orbit(0, 100, 1000), orbit(100, 130, 300))
    assert again.store.ledger.streamed() == 1350 and problems(again) == []
    assert accuracy(again, orbit(128, 128, 100, seed=2)) > 0.95


@pytest.mark.every_backend
def test_a_backup_is_of_one_moment_though_the_store_moves_on(adapted, tmp_path, monkeypatch):
    moves = [
        lambda: (adapt(adapted, orbit(100, 130, 300)), ask(adapted, "gc", "--keep-versions", 0))
    ]

    def meanwhile(origin, target, original=backups.copy_rows):
        original(origin, target)
        moves and moves.pop()()

    monkeypatch.setattr(backups, "copy_rows", meanwhile)
    assert ask(adapted, "backup", tmp_path / "backup")["live"] == ask(adapted, "status")["live"]
    assert problems(reopen(tmp_path / "backup")) == []


def test_a_backup_is_brought_up_to_date_but_not_with_damage(adapted, adapted_template, tmp_path):
    first = ask(adapted, "backup", folder := tmp_path / "backup")["live"]
    adapt(adapted, orbit(100, 115, 200))
    second = ask(adapted, "backup", folder)["live"]
    assert second > first
    adapt(adapted, orbit(115, 130, 200))
    blob_file(adapted.store, adapted.store.versions.manifest(second + 1).cue.weights).unlink()
    assert "no backup was made" in refusal(adapted, "backup", folder)
    assert "history that this store lacks" in refusal(adapted_template, "backup", folder)
    ask(adapted, "backup", rest := tmp_path / "rest", "--despite-damage")
    assert "nothing was restored" in refusal(adapted, "restore", rest, tmp_path / "again")
    ask(adapted, "restore", rest, tmp_path / "again", "--despite-damage")
    assert len(problems(reopen(tmp_path / "again"))) == 1
    assert ask(reopen(folder), "status")["live"] == second and problems(reopen(folder)) == []


@pytest.mark.parametrize(
    "damage", [lambda old: old[:-9], lambda old: old[:-1] + bytes([old[-1] ^ 1])]
)
@pytest.mark.parametrize("part", ["manifest", "model", "memory", "chunk"])
def test_verify_names_a_damaged_blob_and_a_backup_mends_it(adapted, tmp_path, damage, part):
    ask(adapted, "backup", tmp_path / "backup")
    store, live = adapted.store, adapted.store.versions.live().version
    keys = vars(store.versions.manifest(live).domains[90]) | {
        "manifest": store.versions.get(live).manifest,
        "chunk": store.db.rows(sa.select(chunks.c.blob))[-1].blob,
    }
    file = blob_file(store, keys[part])
    file.write_bytes(damage(file.read_bytes()))
    (problem,) = problems(adapted)
    assert problem["blob"] == keys[part]
    assert problem.get("samples") == 1000 or problem["versions"] == [live]
    ask(adapted, "status")
    assert ask(adapted, "restore", tmp_path / "backup", "--blobs-only") == {"lost": []}
    assert problems(adapted) == []


@pytest.mark.every_backend
def test_verify_sees_a_row_that_points_to_the_wrong_sample(adapted):
    adapted.store.db.execute(samples.update().filter_by(id=700).values(row=0))
    assert [problem["samples"] for problem in problems(adapted)] == [1]


def test_a_ruined_database_is_set_aside_only_on_request(adapted, tmp_path):
    live = ask(adapted, "backup", tmp_path / "backup")["live"]
    adapted.store.db.engine.dispose()
    adapted.store.db.file.write_bytes(b"rot" * 999)
    assert "--replace" in refusal(adapted, "restore", tmp_path / "backup")
    report = ask(adapted, "restore", tmp_path / "backup", "--replace")
    assert (tmp_path / report["replaced"] / "cueline.db").read_bytes() == b"rot" * 999
    assert report["live"] == live and problems(adapted) == []


def test_a_stopped_store_can_be_replaced(adapted, tmp_path):
    live = ask(adapted, "backup", tmp_path / "backup")["live"]
    ask(adapted, "rollback", 1)
    adapted.store.db.engine.dispose()
    assert ask(adapted, "restore", tmp_path / "backup", "--replace")["live"] == live


def test_nothing_else_is_overwritten(adapted, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "overlap" in refusal(adapted, "backup", tmp_path)
    assert "overlap" in refusal(adapted, "backup", adapted.inbox / "backup")
    ask(adapted, "backup", folder := tmp_path / "backup")
    assert "backup itself" in refusal(adapted, "restore", folder, folder, "--replace")
    with running(adapted, "serve"):
        assert "Stop it first" in refusal(adapted, "restore", folder, "--replace")
    configure(tmp_path / "other", adapted.settings, blobs=str(adapted.store.blobs.backend))
    with pytest.raises(CuelineError, match="another store"):
        init(tmp_path / "other", save(tmp_path / "a.npz", orbit(0, 0, 30)))


def test_a_backup_keeps_the_weights_and_samples_that_gc_has_since_taken(
    fresh, tmp_path, monkeypatch
):
    adapt(fresh, *(orbit(start, start + 10, 100) for start in (0, 10, 20, 25, 30, 35)))
    answers, before = predict(fresh, TEST, "--version", 3), ask(fresh, "status")["samples"]
    ask(fresh, "backup", folder := tmp_path / "backup")
    monkeypatch.setenv("CUELINE_RETENTION__SAMPLES_GIB", "0")
    swept = ask(fresh, "gc", "--keep-versions", 0)
    assert 3 in swept["thinned"] and swept["expired_chunks"]
    for _ in range(2):
        ask(fresh, "backup", folder)
    ask(fresh, "restore", folder, tmp_path / "again")
    again = reopen(tmp_path / "again")
    found = predict(again, TEST, "--version", 3)
    assert np.array_equal(found["probabilities"], answers["probabilities"])
    assert ask(again, "status")["samples"] == before and problems(again) == []
    assert again.store.inventory.total() == sum(item.size for item in again.store.blobs.items())


def test_an_update_that_meets_a_full_disk_leaves_the_backup_whole(adapted, tmp_path, monkeypatch):
    def write_nothing(path, *_, **__):
        path.write_bytes(b"")
        raise OSError(errno.ENOSPC, "No space left on device")

    ask(adapted, "backup", folder := tmp_path / "backup")
    settings = (folder / "config.yaml").read_text()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_text", write_nothing)
        assert "No space" in refusal(adapted, "backup", folder)
    assert (folder / "config.yaml").read_text() == settings
    assert problems(reopen(folder)) == []


@pytest.mark.parametrize("kept", [0, 2_000])
def test_settings_that_were_cut_short_are_not_taken_for_the_defaults(adapted, tmp_path, kept):
    ask(adapted, "backup", folder := tmp_path / "backup")
    os.truncate(folder / "config.yaml", kept)
    assert "config.yaml" in refusal(adapted, "restore", folder, tmp_path / "again")
    ask(adapted, "restore", folder, configure(tmp_path / "again", adapted.settings).parent)
    assert reopen(tmp_path / "again").settings == adapted.settings


def test_gc_leaves_a_database_that_was_set_aside_whole(adapted, tmp_path):
    ask(adapted, "backup", folder := tmp_path / "backup")
    adapt(adapted, orbit(100, 115, 200))
    live, needed = (
        ask(adapted, "status")["live"],
        set(adapted.store.blobs.backend.root.glob("??/*")),
    )
    adapted.store.db.engine.dispose()
    aside = Path(ask(adapted, "restore", folder, "--replace")["replaced"])
    for path in needed:
        os.utime(path, (0, 0))
    assert ask(adapted, "gc", "--keep-versions", 0)["freed_bytes"] == 0
    databases = shutil.ignore_patterns("cueline.db*")
    shutil.copytree(adapted.folder, tmp_path / "undone", ignore=databases)
    shutil.copytree(aside, tmp_path / "undone/state", dirs_exist_ok=True)
    undone = reopen(tmp_path / "undone")
    assert ask(undone, "status")["live"] == live and problems(undone) == []
    shutil.rmtree(aside)
    assert ask(adapted, "gc")["freed_bytes"] > 0 and problems(adapted) == []
