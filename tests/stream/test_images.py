import numpy as np
import pytest
from PIL import Image
from readers import DATA, complaint, noise, picture, source, write

from cueline.daemon.stream import files

GREY = noise(0)
MASK = np.kron([[0, 1], [2, 255]], np.ones((3, 4))).astype(np.uint8)


@pytest.fixture
def classes(tmp_path):
    picture(tmp_path / "classes/cat/IMG_0001.png", GREY)
    picture(tmp_path / "classes/dog/IMG_0002.png", noise(1))
    return tmp_path / "classes"


def test_class_folders_give_labels_and_a_frame_counter_is_no_context(classes):
    write(classes / "cat/Thumbs.db", "")
    write(classes / "cat/._IMG_0001.png", "")
    samples, spec = source(classes)
    assert (samples.y.tolist(), samples.context, spec.shape) == (["cat", "dog"], None, (6, 8, 1))
    assert np.array_equal(samples.x[0, ..., 0], GREY)
    assert source(classes, name_pattern=r"IMG_(\d+)")[0].context.tolist() == [1, 2]
    assert files.read_labelled(classes / "dog/IMG_0002.png", spec, DATA).y.tolist() == ["dog"]


@pytest.mark.parametrize("suffix", [".png", ".TIF"])
@pytest.mark.parametrize(
    ("pixels", "orientation"),
    [
        (np.dstack([GREY] * 3), None),
        (np.dstack([GREY] * 3 + [noise(5)]), None),
        (GREY.astype(np.uint16) * 257, None),
        (Image.fromarray(GREY).convert("P"), None),
        (np.rot90(GREY), 6),
        (np.rot90(GREY, 2), 3),
        (np.rot90(GREY, -1).astype(np.uint16) * 257, 8),
    ],
    ids=["RGB", "RGBA", "16-bit", "palette", "sideways", "upside down", "16-bit sideways"],
)
def test_every_way_to_save_a_picture_gives_its_pixels(tmp_path, suffix, pixels, orientation):
    picture(tmp_path / f"cat/a{suffix}", pixels, orientation)
    assert np.array_equal(source(tmp_path)[0].x, GREY[None, ..., None])


def test_the_usual_size_is_scaled_down_and_requests_are_resized_alike(tmp_path):
    for name, size in {
        "a/1.jpg": (1200, 1600),
        "a/2.png": (1200, 1600),
        "b/3.jpg": (50, 50),
    }.items():
        picture(tmp_path / name, noise(2, *size, 3))
    samples, spec = source(tmp_path)
    assert spec.shape == (96, 128, 3)
    for x, path in zip(samples.x, sorted(tmp_path.glob("*/*")), strict=True):
        assert np.array_equal(files.decode_image(path.read_bytes(), spec, DATA).x[0], x)
    assert source(tmp_path, shape=(5, 7, 1))[0].x.shape == (3, 5, 7, 1)


def test_a_twelve_bit_camera_is_not_read_as_black(tmp_path):
    picture(tmp_path / "cat/a.png", GREY.astype(np.uint16) * 16)
    assert "data.bit_depth" in complaint(source, tmp_path)
    assert np.array_equal(source(tmp_path, bit_depth=12)[0].x[0, ..., 0], GREY)


@pytest.mark.parametrize(
    ("name", "exif"),
    [
        ("cam2_20240715_183000.png", {}),
        ("2024-07-15T16-30-00Z.png", {}),
        ("Shot 2024-07-15 at 6.30.00 PM.png", {}),
        ("IMG_0001.jpg", {"taken": "2024:07:15 18:30:00"}),
        ("20240715_0001.jpg", {"taken": "2024:07:15 17:30:00", "offset": "+01:00"}),
        ("a.tif", {"taken": "2024:07:15 18:30:00"}),
    ],
)
def test_a_time_comes_from_the_name_or_exif(tmp_path, name, exif):
    picture(tmp_path / "cat" / name, GREY, **exif)
    assert source(tmp_path, 24, time_zone="Europe/Berlin")[0].context % 24 == 18.5
    assert source(tmp_path, 24, context="none")[0].context is None


def test_a_manifest_gives_labels_and_contexts_in_its_own_order(classes):
    path = write(
        classes / "list.csv", "Image;Angle;Kind\ndog\\img_0002.PNG;7,5;01\nIMG_0001.png;9;02\n"
    )
    for given in (classes, path):
        samples, spec = source(given, 360, label="kind", context="angle")
        assert (samples.y.tolist(), samples.context.tolist()) == (["01", "02"], [7.5, 9])
        assert np.array_equal(samples.x[1, ..., 0], GREY)
    timed = picture(classes.parent / "a.jpg", GREY, taken="2024:07:15 18:30:00")
    assert files.read_unlabelled(timed, spec, DATA).context is None


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("../private.png", "outside"),
        ("{outside}", "outside"),
        ("link.png", "a link"),
        ("gone.png", "no image 'gone.png'"),
        ("cat/IMG_0001.png", "in row 2 too"),
    ],
)
def test_a_manifest_names_only_images_in_its_folder(classes, cell, words):
    cell = cell.format(outside=picture(classes.parent / "private.png", GREY))
    write(classes / "list.csv", f"file,label\ncat/IMG_0001.png,a\n{cell},b\n")
    (classes / "link.png").symlink_to(classes.parent / "private.png")
    message = complaint(source, classes / "list.csv")
    assert words in message and (cell == "link.png" or "row 3, column 'file'" in message)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda p: p.symlink_to(picture(p.parents[2] / "private.png", GREY)), "a link"),
        (lambda p: Image.fromarray(GREY).save(p, "GIF"), "not in PNG, JPEG, TIFF"),
        (lambda p: p.write_bytes(picture(p, GREY).read_bytes()[:60]), "cut short"),
        (lambda p: Image.new("1", (9000, 9000)).save(p), "64,000,000 pixels"),
        (lambda p: Image.new("F", (8, 6)).save(p, "TIFF"), "floats"),
        (lambda p: (i := Image.new("L", (8, 6))).save(p, "TIFF", append_images=[i]), "several"),
        (lambda p: picture(p, GREY, taken="2024:07:15 18:30:00"), "--context none"),
        (lambda p: picture(p.parent / "more/z.png", GREY), "side by side"),
        (lambda p: picture(p.parents[1] / "z.png", GREY), "no label"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_image_is_refused_by_name(classes, make, words):
    make(classes / "dog/z.png")
    message = complaint(source, classes)
    assert words in message and "z.png" in message


def coloured(mask):
    image = Image.fromarray(mask)
    image.putpalette(noise(3, 768).tolist())
    return image


@pytest.mark.parametrize(
    ("mask", "orientation", "expected"),
    [
        (MASK, None, MASK),
        (coloured(MASK), None, MASK),
        (np.dstack([MASK] * 3), None, MASK),
        (MASK > 0, None, MASK > 0),
        (MASK.astype(np.uint16) * 2, None, MASK.astype(int) * 2),
        (MASK.repeat(3, 0).repeat(3, 1), None, MASK),
        (np.rot90(MASK), 6, MASK),
        (MASK, 6, MASK),
    ],
    ids=["grey", "palette", "RGB", "1-bit", "16-bit", "larger", "sideways", "drawn upright"],
)
def test_a_mask_keeps_its_values_and_follows_its_image(tmp_path, mask, orientation, expected):
    picture(tmp_path / "images/a.jpg", np.rot90(GREY) if orientation else GREY, orientation)
    picture(tmp_path / "masks/a.png", mask)
    samples, spec = source(tmp_path, task="segment")
    assert np.array_equal(samples.y, [expected])
    assert len(files.read_unlabelled(tmp_path, spec, DATA)) == 1


def test_a_manifest_names_masks_and_what_they_omit(tmp_path):
    for name in "ab":
        picture(tmp_path / f"{name}.png", GREY)
        picture(tmp_path / f"{name}_m.png", MASK)
    write(tmp_path / "m.csv", "file,mask,omits\na.png,a_m.png,3 7\nb.png,b_m.png,3\n")
    samples, _ = source(tmp_path, task="segment")
    assert np.array_equal(samples.y, [MASK, MASK]) and samples.omits.tolist() == ["3 7", "3"]
    picture(tmp_path / "b_m.png", noise(1, 6, 8, 3))
    assert "b_m.png: the mask is in colours" in complaint(source, tmp_path, task="segment")


def test_masks_and_omits_come_from_arrays_too(tmp_path):
    np.savez(tmp_path / "a.npz", x=[GREY] * 2, y=[MASK[..., None] / 1] * 2, omits=[3, -1])
    samples, _ = source(tmp_path / "a.npz", task="segment")
    assert np.array_equal(samples.y, [MASK, MASK]) and samples.omits.tolist() == ["3", ""]
