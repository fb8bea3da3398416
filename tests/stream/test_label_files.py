"""The files that `ask` writes, and that `label` and POST /label take back."""

import csv

import numpy as np
import pytest
from labelling import asked, truth
from PIL import Image
from support import ask, cli, copy, drop, orbit, refusal, running, save, scenes, trainer

STREAM = orbit(0, 10, 100)


@pytest.fixture
def waiting(fresh):
    ask(fresh, "ingest", drop(fresh, STREAM))
    return fresh


def stored(project):
    found = project.store.labels.get(project.store.labels.counts(), 1000)
    return dict(zip(found.id.tolist(), found.y.tolist(), strict=True))


def rows_of(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_arrays_hold_distinct_stored_samples_and_none_is_asked_for_twice(waiting):
    first = asked(waiting, 30)
    assert first.keys() == {"id", "x", "context"} and len(set(first["id"])) == 30
    assert np.array_equal(asked(waiting, 30)["id"], first["id"])
    y = truth(first, STREAM)
    y[10:] = ""
    assert ask(waiting, "label", save(waiting.folder / "a.npz", first | {"y": y}))["labels"] == 10
    assert set(asked(waiting, 500)["id"]).isdisjoint(first["id"][:10])
    assert len(asked(waiting, 500)["id"]) == 90
    assert "may hold labels" in refusal(waiting, "ask", "-o", waiting.folder / "a.npz")


@pytest.mark.parametrize(
    "text",
    [
        "id,label\n{0},ash\n{1},\n{2},cedar\n",
        "Checked on Monday\n\nLABEL;ID\r\n Ash ;{0}.0\r\n;;\r\nCEDAR;{2}\r\n",
        "\ufeffid\tnote\tclass\n{2}\t=1+1\tcedar\n{0}\t\tash\n{0}\t\tash\n",
    ],
)
def test_a_table_as_people_save_it_gives_the_same_labels(waiting, text):
    ask(waiting, "ask", "--count", 3, "-o", file := waiting.folder / "rows.csv")
    rows = rows_of(file)
    assert list(rows[0]) == ["id", "context", "x0", "x1", "x2", "label"]
    assert "no sample has a label yet" in refusal(waiting, "label", file)
    ids = [int(row["id"]) for row in rows]
    file.write_text(text.format(*ids))
    ask(waiting, "label", file)
    assert stored(waiting) == {ids[0]: "ash", ids[2]: "cedar"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,label\n{0},ash\n1,ash\n", "id 1 does not come from `cueline ask`"),
        ("id,label\n{0},ash\n{1},brich\n", "looks like a mistyped 'birch'"),
        ("id,label\n{0},ash\n{0},cedar\n", "two different labels"),
        ("id,note\n{0},ash\n", "there is no column 'label'"),
    ],
)
def test_a_doubtful_file_stores_nothing(waiting, text, cause):
    (file := waiting.folder / "rows.csv").write_text(text.format(*asked(waiting, 2)["id"]))
    assert cause in refusal(waiting, "label", file)
    assert stored(waiting) == {}


@pytest.mark.parametrize("clashes", [False, True])
def test_ground_truth_with_ids_of_its_own_is_matched_by_its_inputs(waiting, clashes):
    ids = asked(waiting, 5)["id"] if clashes else np.arange(600, 605)
    late = {name: each[:5] for name, each in STREAM.items()} | {"id": ids}
    assert ask(waiting, "label", save(waiting.folder / "late.npz", late))["unseen"] == 0
    found = waiting.store.ledger.load(np.array(list(labels := stored(waiting))))
    assert truth({"x": found.x}, STREAM).tolist() == list(labels.values())


def test_gc_keeps_labelled_samples(adapted, monkeypatch):
    ids = asked(adapted, 5, "--domain", 0)["id"]
    monkeypatch.setenv("CUELINE_RETENTION__SAMPLES_GIB", "0")
    ask(adapted, "gc")
    assert adapted.store.retention.unexpired(ids).all()


def test_labels_come_over_http_in_each_form(waiting):
    ids, sample = asked(waiting, 3)["id"].tolist(), orbit(20, 20, 1)
    bodies = [
        {"json": {"id": ids[0], "label": "ash"}},
        {"json": {"id": [ids[1]], "y": ["birch"]}},
        {"content": f"id,label\n{ids[2]},cedar\n"},
        {"json": {name: each.tolist() for name, each in sample.items()}},
    ]
    with running(waiting, "serve") as (_, client):
        url, token = client.base_url.join("/label"), {"Authorization": f"Bearer {waiting.token()}"}
        assert client.post(url, **bodies[0]).status_code == 401
        assert [client.post(url, headers=token, **b).json()["new"] for b in bodies] == [1] * 4
        for bad in ([], {"id": 10**30, "label": "ash"}, {"id": [ids[0]], "y": [None]}, {"y": [1]}):
            assert client.post(url, headers=token, json=bad).status_code == 400, bad
    assert [stored(waiting)[sample] for sample in ids] == ["ash", "birch", "cedar"]


def test_a_folder_has_the_original_images_and_takes_their_masks(scenery_template, tmp_path):
    project = copy(scenery_template, tmp_path / "project")
    frames = scenes(1, 1, 3)
    for number, x in enumerate(frames["x"]):
        Image.fromarray(x).resize((80, 60)).save(project.inbox / f"{number}.png")
    (project.inbox / "list.csv").write_text("file,context\n0.png,1\n1.png,1\n2.png,1\n")
    with trainer(project) as increments:
        increments.take_in()
    assert "a folder or an .npz" in refusal(project, "ask", "-o", tmp_path / "rows.csv")
    ask(project, "ask", "-o", folder := tmp_path / "frames")
    rows = rows_of(folder / "manifest.csv")
    assert [Image.open(folder / row["file"]).size for row in rows] == [(80, 60)] * 3
    mask = Image.fromarray(frames["y"][0]).resize((80, 60), Image.Resampling.NEAREST)
    mask.save(folder / "masks" / rows[1]["file"])
    assert "Took 1 label" in cli(project, "label", folder).stdout
    assert stored(project) == {int(rows[1]["id"]): frames["y"][0].tolist()}
    assert "is not empty" in refusal(project, "ask", "-o", folder)
