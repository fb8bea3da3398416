"""Writing a scenario's samples as an operator would have them. Each takes a path without ending."""

import io
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from PIL import Image

Arrays = dict[str, np.ndarray]
_JPEG_QUALITY = 92


def arrays(path: Path, samples: Arrays) -> Path:
    np.savez(path, **samples)
    return path.with_suffix(".npz")


def table(path: Path, samples: Arrays) -> Path:
    """Separated by semicolons, with decimal commas."""
    columns = {"Context": samples["context"]}
    columns |= {f"Key {number}": values for number, values in enumerate(samples["x"].T)}
    cells = {name: [repr(v).replace(".", ",") for v in c.tolist()] for name, c in columns.items()}
    if "y" in samples:
        cells["Label"] = samples["y"].tolist()
    rows = [cells, *zip(*cells.values(), strict=True)]
    path.with_suffix(".csv").write_text("".join(";".join(row) + "\r\n" for row in rows))
    return path.with_suffix(".csv")


def photographs(path: Path, samples: Arrays) -> Path:
    """JPEGs named by their time, a day apart to keep their order, with any masks beside them."""
    for row, hour in enumerate(samples["context"]):
        name = f"cam_{datetime(2020, 1, 1) + timedelta(row, hours=hour):%Y%m%d_%H%M%S}"
        for folder, key, ending in (("images", "x", "jpg"), ("masks", "y", "png")):
            if key in samples:
                (path / folder).mkdir(parents=True, exist_ok=True)
                Image.fromarray(samples[key][row]).save(
                    path / folder / f"{name}.{ending}", quality=_JPEG_QUALITY
                )
    return path


def recompressed(image: np.ndarray, quality: int) -> np.ndarray:
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(Image.open(file))


def as_read(form: Callable[[Path, Arrays], Path], x: np.ndarray) -> np.ndarray:
    """The inputs as they come out of a file of that form."""
    if form is not photographs:
        return x
    return np.stack([recompressed(image, _JPEG_QUALITY) for image in x])
