"""A tiny drifting problem, for tests of the store: two classes on a circle that turns."""

import io
from pathlib import Path

import numpy as np
from timing import cueline


def orbit(start: float, stop: float, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    context, y = np.linspace(start, stop, count), rng.integers(2, size=count)
    angle = np.radians(context + 180 * y)
    x = np.stack([np.cos(angle), np.sin(angle)], 1) + rng.normal(0, 0.1, (count, 2))
    return {"x": x.astype(np.float32), "y": y, "context": context}


def packed(arrays: dict[str, np.ndarray]) -> bytes:
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def start(folder: Path, rng: np.random.Generator) -> dict[str, str]:
    """A project whose every window of 20 makes a version. Returns the header with its token."""
    settings = "learn: {window: 20}\ngate: {enabled: false}\nschedule: {every: 0.1, max_wait: 0}"
    (folder / "config.yaml").write_text(settings)
    np.savez(folder / "source.npz", **orbit(0, 0, 200, rng))
    cueline(folder, "init", ".", "--source", "source.npz", "--period", 360, "--domain-width", 30)
    return {"Authorization": f"Bearer {(folder / 'state' / 'token').read_text().strip()}"}
