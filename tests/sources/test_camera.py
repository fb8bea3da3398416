"""A real daemon that reads a real RTSP server."""

from datetime import UTC, datetime

import numpy as np
from live import camera, mediamtx
from support import accuracy, ask, running, save, wait_for

from cueline.daemon.ops.setup.init import init

ROWS, COLUMNS = np.mgrid[-16:16, -16:16] + 0.5
SHAPES = abs(COLUMNS) < 4, abs(np.hypot(ROWS, COLUMNS) - 10) < 3


def part(kind, light, rng):
    pixels = (40 + 180 * np.roll(SHAPES[kind], rng.integers(-3, 4, 2), (0, 1))) * light
    return (pixels + rng.normal(0, 3, pixels.shape)).clip(0, 255).astype(np.uint8)


def parts(count, light, rng):
    y = np.arange(count) % 2
    return {"x": np.stack([part(kind, light, rng) for kind in y]), "y": y}


def test_a_model_follows_a_dimming_camera_through_an_outage(tmp_path):
    rng = np.random.default_rng(0)
    # The frontier grows from the source at midnight, so only a morning's frames go in their order.
    zone = f"Etc/GMT{(datetime.now(UTC).hour - 9 + 12) % 24 - 12:+}"
    data = {"frame_rate": 50, "time_zone": zone}
    options = {"stream": {"period": 24, "domain_width": 12}, "data": data}
    source = save(tmp_path / "day.npz", parts(300, 1, rng))
    project = init(tmp_path / "project", source, None, options)
    store, dark = project.store, parts(100, 0.08, rng)

    def picture():
        return part(rng.integers(2), max(1 - store.ledger.streamed() / 500, 0.08), rng)

    with mediamtx(tmp_path, "s3cret") as server, (log := tmp_path / "log").open("w") as stderr:
        address = f"127.0.0.1:{server.port}/belt"
        sources = f"rtsp://viewer:${{KEY}}@{address},rtsp://viewer:wr0ng-s3cret@{address}"
        settings = {"CUELINE_STREAM__SOURCES": sources, "KEY": "s3cret", "log": stderr}
        with camera(f"rtsp://{address}", picture, 50), running(project, "run", **settings):
            wait_for(lambda: store.ledger.streamed() > 100)
            server.stop()
            wait_for(lambda: store.sources.all()[0].problem)
            server.start()
            wait_for(lambda: store.ledger.streamed() > 600)
            wait_for(lambda: "401" in store.sources.all()[1].problem)
            assert ask(project, "status")["sources"][0]["state"] == "reading"
    ask(project, "run", "--once")
    dark["context"] = np.full(100, store.stream.current_domain())
    assert accuracy(project, dark) > 0.9 > accuracy(project, dark, "--version", "1")
    assert "works again" in log.read_text() and "s3cret" not in log.read_text()
