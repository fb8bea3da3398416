"""Tables and images on their way in, through the inbox and through `ingest`."""

import os
import sys
from dataclasses import replace

import numpy as np
import pytest
from readers import noise, picture, write
from support import ask, drop, orbit, refusal, reopen

from cueline.daemon.settings import DataSettings, Settings, StreamSettings
from cueline.daemon.stream.inbox import Inbox
from cueline.store.records import State

HEADER = "context,a,b,c\n"


def inbox(project, patience=600, **changes):
    """An inbox for three columns or, given a shape, for images."""
    settings = Settings(
        stream=StreamSettings(patience=patience), data=DataSettings(columns="a,b,c")
    )
    spec = replace(project.spec, **changes)
    return Inbox(project.store, spec, settings, project.inbox, project.folder / "rejected")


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
