"""Video files, wherever images are read."""

from datetime import UTC, datetime

import av
import numpy as np
import pytest
from live import encode
from support import ask, drain, refusal, running, trainer

from cueline.daemon import extras
from cueline.daemon.settings import DataSettings
from cueline.daemon.stream import files
from cueline.daemon.stream.read.errors import IncompleteError, tightened
from cueline.daemon.stream.read.imagery import video
from cueline.daemon.stream.validate import BadInputError

SHAPE = (16, 24, 3)


def clip(path, seconds=4, rate=10, began=None, flags=None, **options):
    """Each frame's left half is as bright as the frame's number."""
    frames = np.full((int(seconds * rate), 32, 48, 3), 255, np.uint8)
    frames[:, :, :24] = np.arange(len(frames))[:, None, None, None]
    path.parent.mkdir(exist_ok=True, parents=True)
    with av.open(path, "w", container_options=flags) as container:
        container.metadata.update({"creation_time": began} if began else {})
        encode(container, frames, rate, **options)
    return path


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        (".mp4", "libx264"),
        (".MOV", "mpeg4"),
        (".mkv", "libx264"),
        (".webm", "libvpx"),
        (".avi", "mpeg4"),
        (".ts", "libx264"),
    ],
)
def test_a_frame_a_second_is_taken_from_each_format(tmp_path, suffix, codec):
    x, headers = video.read_video(clip(tmp_path / f"a{suffix}", codec=codec), SHAPE, 1)
    assert [header.seconds for header in headers] == pytest.approx([0, 1, 2, 3])
    assert x[:, 8, 2, 0] == pytest.approx([0, 10, 20, 30], abs=4)


@pytest.mark.parametrize(("rate", "count"), [(0.5, 2), (2.5, 10), (10, 40), (1000, 40)])
def test_the_rate_is_a_setting(tmp_path, rate, count):
    assert len(video.read_video(clip(tmp_path / "a.mp4"), SHAPE, rate)[0]) == count


def test_a_phone_video_is_turned_upright(tmp_path):
    x, (header, *_) = video.read_video(clip(tmp_path / "a.mp4", rotation=-90), (24, 16, 1), 1)
    assert header.size == (48, 32) and x[0, :10].max() < 10 and x[0, 14:].min() > 240


def test_a_source_of_clips_gets_their_labels_and_each_frames_time(tmp_path):
    clip(tmp_path / "day/cat/20240603_120000.mp4", 2)
    clip(tmp_path / "day/dog/clip.mp4", 3, began="2024-06-03T13:00:00Z")
    data = DataSettings(time_zone="UTC", time_unit="seconds")
    source, _ = files.read_source(tmp_path / "day", data, None)
    noon = datetime(2024, 6, 3, 12, tzinfo=UTC).timestamp()
    assert source.y.tolist() == ["cat"] * 2 + ["dog"] * 3
    assert (source.context - noon).tolist() == [0, 1, 3600, 3601, 3602]


def test_what_is_no_whole_video_is_refused(tmp_path):
    whole = clip(tmp_path / "a.mp4", 20, flags={"movflags": "faststart"}).read_bytes()
    matroska = clip(tmp_path / "a.mkv", 20, g="10").read_bytes()
    for content in (
        matroska[: len(matroska) // 2],
        whole[: len(whole) * 3 // 4],
        clip(tmp_path / "b.mp4").read_bytes()[:900],
    ):
        with pytest.raises(IncompleteError, match="cut short"):
            video.read_video(content, SHAPE, 1)
    (playlist := tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile a.mp4\n")
    with pytest.raises(BadInputError, match="not in MP4"):
        video.read_video(playlist, SHAPE, 1)
    with tightened(5000), pytest.raises(BadInputError, match=r"lower data\.frame_rate"):
        video.read_video(whole, SHAPE, 1)


def test_commands_the_inbox_and_http_take_a_video(scenery, tmp_path):
    path = clip(tmp_path / "dusk" / "a.mp4")
    assert "belong to single frames" in refusal(scenery, "evaluate", path)
    (tmp_path / "dusk" / "list.csv").write_text("file,context\na.mp4,3\n")
    ask(scenery, "predict", tmp_path / "dusk", "--output", tmp_path / "found.npz")
    assert np.load(tmp_path / "found.npz")["file"].tolist() == [f"a.mp4#t={n}" for n in range(4)]
    assert ask(scenery, "ingest", tmp_path / "dusk")["new"] == 4
    clip(tmp_path / "dusk" / "b.mp4", 6)
    (tmp_path / "dusk" / "list.csv").write_text("file,context\na.mp4,3\nb.mp4,4\n")
    (tmp_path / "dusk").rename(scenery.inbox / "dusk")
    scenery.store.control.set_paused(True)
    with trainer(scenery) as increments:
        drain(increments)
    assert scenery.store.ledger.streamed() == 10 and ask(scenery, "status")["inbox"] == 0
    with running(scenery, "serve") as (_, client):
        content = clip(tmp_path / "c.webm", 2, codec="libvpx").read_bytes()
        assert len(client.post(client.base_url.join("/predict"), content=content).json()) == 2


def test_without_the_extra_a_video_waits_in_the_inbox(scenery, monkeypatch):
    path = clip(scenery.inbox / "a.mp4")
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    assert "pip install '.[video]'" in refusal(scenery, "ingest", path)
    with trainer(scenery) as increments:
        increments.take_in()
    assert path.exists() and "[video]" in ask(scenery, "status")["last_outcome"]["message"]
