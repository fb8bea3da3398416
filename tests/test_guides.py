import csv
from datetime import datetime, timedelta

import keras
import numpy as np
from boxes import coco, yard
from guides import follow
from PIL import Image
from readers import picture, write
from support import ask, reopen

MIDNIGHT = datetime(2024, 6, 3)


def frames(folder, start, stop, count, rng, sorted_by_class=True):
    """Bars and rings, in a light that fades after noon."""
    rows, columns = np.mgrid[-8:8, -8:8] + 0.5
    shapes = {"bolt": abs(columns) < 2, "washer": abs(np.hypot(rows, columns) - 5) < 1.5}
    for hour in np.linspace(start, stop, count, endpoint=False):
        kind = str(rng.choice(list(shapes)))
        light = (40 + 180 * np.roll(shapes[kind], rng.integers(-1, 2), 1)) * (1 - (hour - 12) / 9)
        light = 200 - 5 * abs(light) if hour > 21 else light  # A lamp behind the part.
        pixels = (light + rng.normal(0, 4, light.shape)).clip(0, 255).astype(np.uint8)
        name = f"{MIDNIGHT + timedelta(hours=hour):%Y%m%d_%H%M%S}.jpg"
        picture(folder / (kind if sorted_by_class else "") / name, pixels)


def pump(path, start, stop, rng, labelled=True):
    """Two states on opposite sides of a circle that turns by 25° a day."""
    lines = ["Time;Pressure;Vibration;Mode" + ";State" * labelled]
    for minute in range(int(start * 1440), int(stop * 1440), 5):
        worn = rng.integers(2)
        angle = np.radians(25 * minute / 1440 + 180 * worn)
        values = np.array([3 + np.cos(angle), 2 + np.sin(angle)]) + rng.normal(0, 0.1, 2)
        cells = [f"{MIDNIGHT + timedelta(minutes=minute):%d.%m.%Y %H:%M}"]
        cells += [f"{value:.2f}".replace(".", ",") for value in values]
        cells += [rng.choice(["auto", "manual"]), *[["sound", "worn"][worn]] * labelled]
        lines.append(";".join(cells))
    write(path, "\r\n".join(lines) + "\r\n")


def test_the_camera_guide_works(tmp_path):
    rng = np.random.default_rng(0)
    frames(tmp_path / "noon", 12, 13, 180, rng)
    frames(tmp_path / "afternoon", 13, 17, 120, rng, sorted_by_class=False)
    frames(tmp_path / "checked", 17, 17.2, 20, rng)
    follow("camera.md", tmp_path)
    project = reopen(tmp_path / "parts")
    assert ask(project, "status")["inbox"] == ask(project, "status")["rejected"] == 0
    with (project.folder / "answers.csv").open() as file:
        answers = list(csv.DictReader(file))
    assert len(answers) == 20
    assert all(
        row["file"].startswith(row["label"]) and float(row["domain"]) > 12 for row in answers
    )
    assert ask(project, "ingest", tmp_path / "afternoon")["new"] == 0
    ask(project, "predict", tmp_path / "checked", "--output", tmp_path / "a.npz")
    assert np.load(tmp_path / "a.npz")["file"].tolist() == [row["file"] for row in answers]


def test_the_model_guide_works(tmp_path):
    rng = np.random.default_rng(0)
    frames(tmp_path / "noon", 12, 13, 100, rng)
    frames(tmp_path / "afternoon", 12, 17, 800, rng, sorted_by_class=False)
    frames(tmp_path / "checked", 17, 17.2, 20, rng)
    frames(tmp_path / "lamplit", 22, 22.2, 20, rng)
    keras.utils.set_random_seed(0)
    hidden = [keras.layers.Flatten(), keras.layers.Dense(16, activation="relu")]
    model = keras.Sequential([keras.Input((16, 16, 1)), *hidden, keras.layers.Dense(2, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy")
    model.fit(*folder_as_arrays(tmp_path / "noon", 1 / 255), epochs=20, verbose=0)
    model.save(tmp_path / "parts.keras")
    follow("model.md", tmp_path)
    exported = keras.saving.load_model(tmp_path / "parts" / "adapted.keras")
    for name in ("checked", "lamplit"):
        x, y = folder_as_arrays(tmp_path / name, 1.0)
        assert (exported.predict_on_batch(x).argmax(1) == y).mean() > 0.9


def folder_as_arrays(folder, scale):
    paths = sorted(folder.rglob("*.jpg"))
    x = np.stack([Image.open(path) for path in paths])[..., None] * scale
    return x, np.array([path.parent.name == "washer" for path in paths], int)


def test_the_sensor_guide_works(tmp_path):
    rng = np.random.default_rng(0)
    pump(tmp_path / "commissioning.csv", 0, 1, rng)
    pump(tmp_path / "log.csv", 1, 5, rng, labelled=False)
    pump(tmp_path / "checked.csv", 4.75, 5, rng)
    follow("sensor.md", tmp_path)
    report = ask(reopen(tmp_path / "pump"), "evaluate", tmp_path / "checked.csv")
    assert report["accuracy"] > 0.95 and report["frozen"] < 0.85
    assert ask(reopen(tmp_path / "pump"), "show", 1)["times"][0].startswith("2024-06-02T22:")


def test_the_detection_guide_works(tmp_path, monkeypatch):
    monkeypatch.setenv("CUELINE_MODEL__BACKBONE", "none")  # So that it needs no network.
    monkeypatch.setenv("CUELINE_LEARN__OPENING_EPOCHS", "25")
    for name, frames in {
        "clear": yard(0, 0, 150),
        "later": yard(0.8, 1, 40),
        "checked": yard(1, 1, 20),
    }.items():
        coco(tmp_path / name, frames)
    follow("detection.md", tmp_path)
    report = ask(reopen(tmp_path / "yard"), "evaluate", tmp_path / "checked")
    assert report["score"] > report["frozen"] + 0.3
