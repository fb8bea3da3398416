"""Small files that claim to be huge are refused, in a process with little memory and time."""

import json
import os
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import pytest
from PIL import Image
from readers import source

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Needs Linux's resource limits")

CHILD = """
import resource, sys
from pathlib import Path

resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))
resource.setrlimit(resource.RLIMIT_CPU, (5, 5))
from cueline.daemon.serve.uploads import Upload
from cueline.daemon.settings import DataSettings
from cueline.daemon.stream import files
from cueline.daemon.stream.validate import BadInputError
from cueline.store.manifest import Spec

path, data = Path(sys.argv[1]), DataSettings(columns="a")
spec = Spec((8, 8, 1) if path.suffix == ".png" else (1,), (0, 1), 1, None, 1)
upload = Upload(path.read_bytes(), 2**26)
for read in (lambda: files.read_unlabelled(path, spec, data), lambda: upload.read(spec, data)):
    try:
        read()
    except BadInputError as error:
        print(error)
"""


def distinct_keys(path):
    path.write_text(json.dumps([{f"k{n}": 1} for n in range(4_000)]))


def empty_texts(path):
    np.savez(path, x=[1])
    with zipfile.ZipFile(path, "a") as archive, archive.open("context.npy", "w") as member:
        header = {"descr": "<U0", "fortran_order": False, "shape": (10**8,)}
        np.lib.format.write_array_header_1_0(member, header)


def many_rows(path):
    np.savez_compressed(path, x=np.zeros(4_000_000, np.uint8))


def one_line_of_pixels(path):
    Image.new("1", (64_000_000, 1)).save(path)


def unwritten(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", (1_000,), "f4")


def partly_written(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", (1_000,), "f4", chunks=(10,))[:10] = 1


@pytest.mark.parametrize(
    ("make", "name", "words"),
    [
        (distinct_keys, "a.json", "4,000 different keys"),
        (empty_texts, "a.npz", "claims 100,000,000 samples"),
        (many_rows, "a.npz", "claims 4,000,000 samples"),
        (one_line_of_pixels, "a.png", "65,535 on a side"),
        (unwritten, "a.h5", "not all of it was written"),
        (partly_written, "a.h5", "not all of it was written"),
    ],
)
def test_it_is_refused_as_a_file_and_as_a_request(tmp_path, make, name, words):
    make(tmp_path / name)
    child = subprocess.run(
        [sys.executable, "-c", CHILD, tmp_path / name],
        capture_output=True,
        text=True,
        timeout=60,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
    )
    assert child.returncode == 0, child.stderr
    assert child.stdout.count(words) == (1 if name == "a.json" else 2)  # No file is a JSON list.


def test_compressed_chunks_and_texts_in_hdf5_are_read(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", data=np.zeros((25, 2)), chunks=(10, 2), compression="gzip")
        file["y"] = ["ash"] * 25
    samples, _ = source(tmp_path / "a.h5")
    assert (samples.x.shape, samples.y.tolist()) == ((25, 2), ["ash"] * 25)
