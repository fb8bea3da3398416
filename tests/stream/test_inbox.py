import io
import os
import zipfile
from dataclasses import replace

import h5py
import numpy as np
import pytest
from support import ask, drop, orbit, trainer

from cueline.daemon.stream import files, validate
from cueline.store.errors import CuelineError
from cueline.store.records import State

STREAM = orbit(0, 10, 40)


def take_in(project):
    with trainer(project) as increments:
        increments.take_in()
    return project.store.ledger.backlog()


def forget_period(project):
    """Only a store without a period counts samples that have no context."""
    manifest = project.manifest_at_start
    vars(project)["manifest_at_start"] = replace(manifest, spec=replace(manifest.spec, period=None))


def write_h5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)
    os.utime(path, (0, 0))


def npz_bytes(**arrays):
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


@pytest.mark.every_backend
def test_a_sample_counts_as_new_once(fresh):
    drop(fresh, {name: values[:25] for name, values in STREAM.items()})
    assert take_in(fresh) == 25
    drop(fresh, STREAM)
    assert take_in(fresh) == 40
    write_h5(fresh.inbox / "again.h5", {"x": STREAM["x"], "context": STREAM["context"]})
    assert take_in(fresh) == 40
    drop(fresh, orbit(0, 10, 40, seed=5))
    assert take_in(fresh) == 80
    assert list(fresh.inbox.iterdir()) == []


def test_equal_rows_of_one_file_all_count(fresh):
    drop(fresh, {"x": np.ones((7, 3)), "context": 5})
    assert take_in(fresh) == 7


def test_without_a_context_samples_are_counted(fresh):
    forget_period(fresh)
    for rows in (slice(0, 10), slice(0, 25)):
        drop(fresh, {"x": STREAM["x"][rows]})
        take_in(fresh)
    assert fresh.store.ledger.entries(State.QUEUED).context.tolist() == list(range(25))


def test_spelling_layout_and_a_stray_y_change_nothing(fresh):
    x, context = np.asfortranarray(STREAM["x"]).astype(">f8"), STREAM["context"][:, None]
    (fresh.inbox / "A.NPZ").write_bytes(npz_bytes(X=x, Context=context, y=np.array([{}])))
    assert take_in(fresh) == 40
    drop(fresh, STREAM)
    assert take_in(fresh) == 40


@pytest.mark.parametrize("kept", [0, 2, 300, -5])
def test_a_half_written_file_is_waited_for(fresh, kept):
    content, path = npz_bytes(**STREAM), fresh.inbox / "slow.npz"
    path.write_bytes(content[:kept])
    assert (take_in(fresh), path.exists()) == (0, True)
    path.write_bytes(content)
    assert (take_in(fresh), path.exists()) == (40, False)


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.npz", npz_bytes(**STREAM)[:300], "cut short"),
        ("a.npz", b"x,context\n1,2\n", "not in .npz format"),
        ("a.h5", b"x,context\n1,2\n", "not in .h5 format"),
        ("a.doc", b"notes", "reads .npz"),
        ("a.npz", npz_bytes(frames=STREAM["x"]), "no array 'x'"),
        ("a.npz", npz_bytes(x=np.ones((4, 5))), "shape [4, 5]"),
        ("a.npz", npz_bytes(x=np.ones((0, 3))), "no samples"),
        ("a.npz", npz_bytes(x=np.array([[1, 2, 3], [4, np.nan, 6]])), "NaN in row 1"),
        ("a.npz", npz_bytes(x=np.full((1, 3), 1e300)), "1e+300 in row 0"),
        ("a.npz", npz_bytes(x=np.array([["a", "b", "c"]])), "must hold numbers"),
        ("a.npz", npz_bytes(x=np.array([print])), "not a plain array"),
        ("a.npz", npz_bytes(x=STREAM["x"], context=np.arange(3)), "one value for each"),
        ("a.npz", npz_bytes(x=STREAM["x"], contexts=STREAM["context"]), "Rename it"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_moved_aside_with_its_reason(fresh, name, content, reason):
    (fresh.inbox / name).write_bytes(content)
    os.utime(fresh.inbox / name, (0, 0))
    drop(fresh, STREAM)
    assert take_in(fresh) == 40
    assert (fresh.folder / "rejected" / name).read_bytes() == content
    assert reason in (fresh.folder / "rejected" / f"{name}.reason.txt").read_text()
    assert any(reason in event["message"] for event in ask(fresh, "events"))


@pytest.mark.parametrize("fault", [PermissionError, FileNotFoundError])
def test_files_stay_if_the_store_cannot_be_written(fresh, monkeypatch, fault):
    def fail_once(*_):
        monkeypatch.undo()
        raise fault

    forget_period(fresh)
    os.utime(drop(fresh, {"x": STREAM["x"]}, "counted.npz"), (0, 0))
    drop(fresh, STREAM)
    monkeypatch.setattr(fresh.store.blobs, "put", fail_once)
    with pytest.raises(CuelineError, match="could not be stored"):
        take_in(fresh)
    assert take_in(fresh) == 80


def test_a_rejected_file_never_replaces_another(fresh):
    for content in (b"first", b"second"):
        (fresh.inbox / "a.npz").write_bytes(content)
        take_in(fresh)
    kept = {path.read_bytes() for path in (fresh.folder / "rejected").glob("*.npz")}
    assert kept == {b"first", b"second"}


def test_hdf5_links_are_not_followed(fresh, tmp_path):
    write_h5(tmp_path / "private.h5", {"x": STREAM["x"]})
    write_h5(tmp_path / "link.h5", {"x": h5py.ExternalLink(str(tmp_path / "private.h5"), "x")})
    with pytest.raises(validate.BadInputError, match="not a link"):
        files.read_unlabelled(tmp_path / "link.h5", fresh.spec, fresh.settings.data)


def test_an_array_that_unpacks_past_the_limit_is_refused_unread(fresh, tmp_path):
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.create_dataset("x", (10**10, 3), "f4", chunks=(1000, 3))
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        archive.writestr("x.npy", b"")
        archive.filelist[0].file_size = 10**11
    for name in ("huge.h5", "huge.npz"):
        with pytest.raises(validate.BadInputError, match="Split the file"):
            files.read_unlabelled(tmp_path / name, fresh.spec, fresh.settings.data)


def test_images_may_lack_a_channel_axis_but_not_be_scaled_to_one():
    images = np.random.default_rng(0).integers(256, size=(2, 4, 5))
    assert np.array_equal(validate.inputs(images / 1.0, (4, 5, 1)), images[..., None])
    with pytest.raises(validate.BadInputError, match="0 to 255"):
        validate.inputs(images / 255, (4, 5, 1))


def test_a_file_that_lost_its_context_is_not_given_a_count(fresh):
    with h5py.File(fresh.inbox / "first.h5", "w") as file:
        file["x"], file.attrs["context"] = STREAM["x"], 11
    take_in(fresh)
    drop(fresh, {"x": STREAM["x"] + 1, "angle": STREAM["context"]})
    take_in(fresh)
    assert fresh.store.ledger.entries(State.QUEUED).context.tolist() == [11] * 40
    assert "earlier files had one" in ask(fresh, "events")[-1]["message"]
