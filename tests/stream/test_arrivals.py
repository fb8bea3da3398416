"""Tables and images on their way in, through the inbox and through `ingest`."""

import errno
import fcntl
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from readers import noise, picture, write
from support import ROOT, ask, drop, orbit, refusal, reopen

from cueline.daemon.settings import DataSettings, RetentionSettings, Settings, StreamSettings
from cueline.daemon.stream.inbox.reader import Inbox
from cueline.daemon.stream.read.tabular import tables
from cueline.store.records import State

HEADER = "context,a,b,c\n"


def inbox(project, patience=600, **changes):
    """An inbox for three columns or, given a shape, for images."""
    settings = Settings(
        stream=StreamSettings(patience=patience), data=DataSettings(columns="a,b,c")
    )
    spec = replace(project.spec, **changes)
    return Inbox(project.store, spec, settings, project.folder)


def camera(project, patience=600):
    return inbox(project, patience, shape=(6, 8, 1), period=24)


def take(box, project):
    """The stored contexts and the names left in the inbox, once its files have been quiet."""
    for path in project.inbox.rglob("*"):
        if (stat := path.lstat()).st_mtime_ns % 10**9:
            os.utime(path, (0, int(stat.st_mtime) - 2), follow_symlinks=False)
    assert not box.take_all()
    left = sorted(path.name for path in project.inbox.rglob("*") if not path.is_dir())
    return sorted((project.store.ledger.entries(State.QUEUED).context % 24).tolist()), left


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def reason(project, name):
    return (project.folder / "rejected" / f"{name}.reason.txt").read_text()


def test_a_table_that_grows_adds_only_whole_new_rows(fresh):
    box, log = inbox(fresh), write(fresh.inbox / "log.csv", HEADER + "1,1,1,1\n2,2,2,12")
    assert take(box, fresh) == ([1], ["log.csv"])
    assert "no line end" in ask(fresh, "events")[-1]["message"]
    append(log, "3\n")
    assert take(box, fresh) == ([1, 2], [])
    append(log, "3,3,3,3\n")
    assert take(box, fresh) == ([1, 2, 3], [])
    write(log, HEADER + "1,1,1,1\n2,2,2,123\n3,3,3,3\n4,4,4,4\n")
    assert take(box, fresh) == ([1, 2, 3, 4], [])


def test_a_line_that_is_never_finished_is_never_a_sample(fresh):
    write(fresh.inbox / "a.csv", HEADER + "1,1,1,1\n2,2,2,12")
    write(
        fresh.inbox / "b.jsonl", '{"context":3,"a":1,"b":1,"c":1}\n{"context":4,"a":1,"b":1,"c":1'
    )
    assert take(inbox(fresh, patience=0), fresh) == ([1, 3], [])
    assert "The other rows are stored" in reason(fresh, "a.csv")


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux tells.")
def test_a_table_stays_while_its_logger_has_it_open(fresh):
    box = inbox(fresh, patience=0)
    with (fresh.inbox / "log.csv").open("w", buffering=1) as log:
        log.write(HEADER + "1,1,1,1\n")
        assert take(box, fresh) == ([1], ["log.csv"])
        log.write("2,2,2,2\n")
    assert take(box, fresh) == ([1, 2], [])


def test_many_files_share_one_event_and_equal_ones_count_once(fresh):
    for number in range(300):
        drop(fresh, {"x": np.ones((2, 3)), "context": number % 20}, f"{number:03}.npz")
    before = len(ask(fresh, "events"))
    assert take(inbox(fresh), fresh) == (sorted([*range(20)] * 2), [])
    [event] = ask(fresh, "events")[before:]
    assert event["message"] == "000.npz and 299 more: 40 new samples, 560 already known."


def test_files_stay_if_the_store_fails(fresh, monkeypatch):
    box = inbox(fresh)
    write(fresh.inbox / "a.csv", HEADER + "1,1,1,1\n")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(fresh.store.ledger, "add", lambda *_, **__: 1 / 0)
        take(box, fresh)
    assert take(box, fresh) == ([1], [])


def test_loose_images_are_taken_once_they_are_whole(fresh):
    box = camera(fresh)
    picture(fresh.inbox / "monday/20240715_183000.png", noise(0))
    slow = picture(fresh.inbox / "a.jpg", noise(1, 60, 80, 3), taken="2024:07:15 06:00:00")
    content = slow.read_bytes()
    slow.write_bytes(content[:-500])
    assert take(box, fresh) == ([18.5], ["a.jpg"])
    slow.write_bytes(content)
    assert take(box, fresh) == ([6, 18.5], [])


def test_images_and_their_manifest_arrive_in_any_order(fresh):
    box = camera(fresh)
    picture(fresh.inbox / "run/a.png", noise(0))
    assert take(box, fresh) == ([], ["a.png"])
    manifest = write(fresh.inbox / "run/list.csv", "file,time\na.png,06:00\nb.png,07:00\n")
    assert take(box, fresh) == ([6], ["list.csv"])
    append(manifest, "c.png,08:00\n")
    picture(fresh.inbox / "run/b.png", noise(1))
    picture(fresh.inbox / "run/c.png", noise(2))
    assert take(box, fresh) == ([6, 7, 8], [])


def test_what_waits_in_vain_or_links_out_is_rejected(fresh, tmp_path):
    picture(fresh.inbox / "IMG_0001.png", noise(0))
    write(fresh.inbox / "list.csv", "file,time\nb.png,06:00\n")
    (fresh.inbox / "link.png").symlink_to(picture(tmp_path / "private.png", noise(1)))
    assert take(camera(fresh, patience=0), fresh) == ([], [])
    assert "has no context" in reason(fresh, "IMG_0001.png")
    assert "did not come" in reason(fresh, "list.csv")
    assert "a link" in reason(fresh, "link.png")


def test_ingest_stores_files_and_folders_and_leaves_them(fresh, tmp_path, monkeypatch):
    monkeypatch.setenv("CUELINE_DATA__COLUMNS", "a,b,c")
    log = write(tmp_path / "logs/a.csv", HEADER + "1,1,1,1\n2,2,2,12")
    np.savez(tmp_path / "logs/b.npz", **orbit(0, 10, 40))
    assert ask(fresh, "ingest", tmp_path / "logs")["new"] == 41
    append(log, "3\n")
    assert ask(fresh, "ingest", log)["files"] == [{"file": str(log), "samples": 2, "new": 1}]
    assert ask(fresh, "events")[-1]["message"] == "a.csv: 1 new samples, 1 already known."
    assert log.exists() and reopen(fresh.folder).store.ledger.backlog() == 42
    assert "needs a context" in refusal(fresh, "ingest", write(log, "a,b,c\n1,2,3\n"))


def originals(project):
    """The processed files, by their path within the inbox."""
    folder = project.folder / "processed"
    paths = (path for path in sorted(folder.glob("*/*/**/*")) if path.is_file())
    return {Path(*path.relative_to(folder).parts[2:]).as_posix(): path for path in paths}


def test_originals_are_kept_whole_under_their_own_paths(fresh):
    photo = picture(fresh.inbox / "bolt/20240715_183000.png", noise(0, 60, 80, 3)).read_bytes()
    manifest = write(fresh.inbox / "list.csv", "file,time,label\nb.png,06:00,nut\n").read_bytes()
    picture(fresh.inbox / "b.png", noise(1))
    assert take(camera(fresh), fresh) == ([6, 18.5], [])
    kept = originals(fresh)
    assert kept.keys() == {"bolt/20240715_183000.png", "list.csv", "b.png"}
    assert kept["bolt/20240715_183000.png"].read_bytes() == photo
    assert kept["list.csv"].read_bytes() == manifest


def test_the_oldest_originals_go_beyond_the_budget_and_nothing_else_does(fresh):
    notes = write(fresh.folder / "processed/2020-01-01/notes.txt", "mine")
    retention = RetentionSettings(processed_gib=3.5 * 2**20 / 2**30)
    for number in range(6):
        if number % 4 == 0:  # As after a restart.
            box = Inbox(fresh.store, fresh.spec, Settings(retention=retention), fresh.folder)
        unused = noise(number, 2**20)
        drop(fresh, {"x": np.ones((1, 3)), "context": number, "raw": unused}, f"{number}.npz")
        take(box, fresh)
    assert list(originals(fresh)) == ["3.npz", "4.npz", "5.npz"] and notes.exists()


@pytest.mark.parametrize("refusal", [errno.EACCES, errno.EINVAL])
def test_a_table_stays_for_a_week_if_the_system_does_not_tell_who_has_it_open(
    fresh, monkeypatch, refusal
):
    def refuse(_file, command, *_):
        if command == fcntl.F_SETLEASE:
            raise OSError(refusal, os.strerror(refusal))

    monkeypatch.setattr(fcntl, "fcntl", refuse)
    box = inbox(fresh, patience=0)
    with (path := fresh.inbox / "log.csv").open("w", buffering=1) as log:
        log.write(HEADER + "1,1,1,1\n")
        assert take(box, fresh) == ([1], ["log.csv"])
        log.write("2,2,2,2\n")
    assert take(box, fresh) == ([1, 2], ["log.csv"])
    os.utime(path, (0, time.time() - 8 * 86_400))
    assert take(box, fresh) == ([1, 2], [])


def test_a_logger_carries_on_without_a_header_after_a_restart(fresh):
    log = write(fresh.inbox / "log.csv", "c,b,a,context\n3,2,1,5\n")
    assert take(inbox(fresh), fresh) == ([5], [])
    append(log, "6,5,4,7\n")
    assert take(inbox(fresh), fresh) == ([5, 7], [])
    ledger = fresh.store.ledger
    assert ledger.load(ledger.entries(State.QUEUED).id).x.tolist() == [[1, 2, 3], [4, 5, 6]]


def test_a_file_that_raises_anything_is_rejected_and_the_next_is_read(fresh, monkeypatch):
    def read(table, *arguments, original=tables.read_table, **options):
        return original(table, *arguments, **options) if len(table.rows) == 1 else 1 / 0

    monkeypatch.setattr(tables, "read_table", read)
    write(fresh.inbox / "a.csv", HEADER + "1,1,1,1\n2,2,2,2\n")
    write(fresh.inbox / "b.csv", HEADER + "3,3,3,3\n")
    assert take(inbox(fresh), fresh) == ([3], [])
    assert "ZeroDivisionError" in reason(fresh, "a.csv")


def test_a_file_that_keeps_killing_its_reader_is_rejected(fresh):
    code = (
        "import os, sys; from cueline.daemon.stream.read.tabular import tables\n"
        "from pathlib import Path; from support import reopen, trainer\n"
        "tables.open_table = lambda *_: os._exit(9)\n"
        "with trainer(reopen(Path(sys.argv[1]))) as increments: increments.take_in()"
    )
    os.utime(write(fresh.inbox / "a.csv", HEADER), (0, 0))
    os.utime(drop(fresh, orbit(0, 10, 40)), (1, 1))
    command = [sys.executable, "-c", code, fresh.folder]
    ends = [subprocess.run(command, cwd=ROOT / "tests").returncode for _ in range(4)]
    assert ends == [9, 9, 9, 0] and fresh.store.ledger.backlog() == 40
    assert "died or hung 3 times" in reason(fresh, "a.csv")


def test_files_that_cannot_be_moved_or_listed_hold_up_no_others(fresh, monkeypatch):
    def denying(function):
        def call(path, *arguments):
            if "locked" in Path(path).name:
                raise PermissionError(errno.EACCES, "Permission denied", str(path))
            return function(path, *arguments)

        return call

    (fresh.inbox / "locked").mkdir()
    write(fresh.inbox / "locked.npz", "not arrays")
    for number, name in enumerate(("locked.csv", "other.csv")):
        os.utime(write(fresh.inbox / name, f"{HEADER}{number},1,1,1\n"), (0, number))
    box, before = inbox(fresh), len(ask(fresh, "events"))
    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", denying(Path.rename))
        patch.setattr(os, "scandir", denying(os.scandir))
        assert not any(box.take_all() for _ in range(3))
    assert fresh.store.ledger.backlog() == 2 and list(originals(fresh)) == ["other.csv"]
    assert [e["kind"] for e in ask(fresh, "events")[before:]] == ["failed", "failed", "ingested"]
    assert take(box, fresh) == ([0, 1], [])


def test_a_bad_row_does_not_stop_a_logger_that_has_its_table_open(fresh):
    box = inbox(fresh)
    with (fresh.inbox / "log.csv").open("w", buffering=1) as log:
        log.write(HEADER + "1,1,1,1\n2,ERR,2,2\n3,3,3,3\n")
        assert take(box, fresh) == ([1, 3], ["log.csv"])
        log.write("4,4,4,4\n")
        assert take(box, fresh) == ([1, 3, 4], ["log.csv"])
        events = ask(fresh, "events")
        box.take_all()
        assert ask(fresh, "events") == events
    assert sum("row 3, column 'a'" in event["message"] for event in ask(fresh, "events")) == 1
    assert take(box, fresh) == ([1, 3, 4], []) and "ERR" in reason(fresh, "log.csv")
    assert (fresh.folder / "rejected").stat().st_mode & 0o077 == 0


def test_a_header_that_came_alone_is_remembered(fresh):
    log = write(fresh.inbox / "log.csv", HEADER)
    assert take(inbox(fresh, patience=0), fresh) == ([], [])
    append(log, "5,1,1,1\n")
    assert take(inbox(fresh), fresh) == ([5], [])
