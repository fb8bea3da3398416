"""What is stored of a source's messages."""

from dataclasses import replace

import numpy as np
import pytest

from cueline.daemon import addresses
from cueline.daemon.settings import StreamSettings
from cueline.daemon.sources import thinning
from cueline.daemon.sources.base import MAX_WAITING, Message, now
from cueline.daemon.sources.buffer import Buffer
from cueline.daemon.sources.publisher import Publisher
from cueline.daemon.sources.recorder import Recorder
from cueline.store.records import Samples


def message(key, delivery=None):
    samples = Samples(np.ones((1, 3), np.float32), np.zeros(1))
    return Message(samples, now(), key=bytes([key]), delivery=delivery)


def recorder(project):
    project.store.sources.register(["topic"])
    retention = project.settings.retention
    return Recorder(project.store, project.spec, retention, project.folder / "rejected")


@pytest.mark.every_backend
def test_a_message_that_was_stored_but_not_acknowledged_counts_once(fresh):
    recorder(fresh).record("topic", [message(1, "1 a"), message(2, "2 a")], dropped=0)
    again = [replace(message(key, f"{key - 1} a"), is_redelivery=True) for key in (3, 4)]
    recorder(fresh).record("topic", [*again, message(5, "1 a")], dropped=2)
    (status,) = fresh.store.sources.all()
    assert (fresh.store.ledger.streamed(), status.stored, status.dropped) == (4, 4, 2)


def test_a_flood_of_bad_messages_leaves_the_latest_and_one_event(fresh):
    for start in (0, 90):
        bad = [Message(None, now(), "bad", b"%d" % n, "t") for n in range(start, start + 90)]
        recorder(fresh).record("topic", bad, dropped=0)
    kept = sorted(int(path.read_text()) for path in (fresh.folder / "rejected").glob("*.bin"))
    assert kept == list(range(80, 180))
    assert len(fresh.store.events.of(["rejected"], 0)) == 1


def test_the_buffer_is_bounded_by_count_and_by_size():
    small, large = Buffer(), Buffer()
    assert sum(small.put(message(0), wait=False) for _ in range(2 * MAX_WAITING)) == MAX_WAITING
    heavy = replace(message(0), content=bytes(2**24))
    assert sum(large.put(heavy, wait=False) for _ in range(5)) == 2
    large.remove(len(large.batch(timeout=0)))
    assert large.put(heavy, wait=False)


def test_a_camera_slows_down_as_unused_samples_pile_up(fresh, monkeypatch):
    monkeypatch.setattr(thinning, "_MAX_UNUSED", 5)
    rule = thinning.Thinning(fresh.store)
    assert all(rule.admits() for _ in range(100))
    recorder(fresh).record("topic", list(map(message, range(20))), dropped=0)
    rule.update()
    assert sum(rule.admits() for _ in range(160)) == 10
    assert [rule.repeats(np.full(2, value)) for value in (1, 1, 2)] == [False, True, False]


def test_names_hide_passwords_and_stay_distinct():
    given = [f"rtsp://me:pw@cam:554/live?channel={n}&password=pw" for n in (1, 2)]
    given += ["rtsp://cam/user=me&password=pw&stream=0.sdp", "mqtt://me:p@w@hub/a/#"]
    shown = ["rtsp://cam:554/live", "rtsp://cam:554/live (2)", "rtsp://cam/…", "mqtt://hub/a/#"]
    assert addresses.names(given) == shown


def test_predictions_are_not_published_into_a_source(fresh):
    stream = StreamSettings(sources=["mqtt://127.0.0.1:1/a/#"], publish="mqtt://127.0.0.1:1/a/b")
    publisher = Publisher(fresh.store, stream, None, live=None)
    publisher.publish("topic", message(0))
    assert "would read these predictions" in publisher._problem
