"""A store made from a table of times, with an offset: what it holds, scores and refuses."""

import json
from datetime import datetime, timedelta

import numpy as np
import pytest
from readers import write
from support import adapt, ask, cli, copy, orbit, refusal, request, save

from cueline.daemon.ops.setup.init import init
from cueline.daemon.serve import protocol
from cueline.daemon.stream.axis import Axis


def log(path, start, count, dead=()):
    """A row every five minutes. The state shows only in the decimals of hz."""
    rng, lines = np.random.default_rng(count), ["time,hz,hum,label"]
    for n in range(count):
        moment, hz = datetime.fromisoformat(start) + timedelta(minutes=5 * n), 1e7 + 0.1 * (n % 2)
        cell = "" if n in dead else f"{hz + rng.normal(0, 0.01):.4f}"
        lines.append(f"{moment},{cell},{rng.normal():.3f},{('worn', 'sound')[n % 2]}")
    return write(path, "\n".join(lines) + "\n")


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pump")
    return init(folder / "project", log(folder / "source.csv", "2024-06-03", 288))


@pytest.fixture
def pump(template, tmp_path):
    return copy(template, tmp_path / "pump")


def held_after(project, file):
    ask(project, "ingest", file)
    adapt(project)
    return [(hold.count, hold.reason) for hold in project.store.holds.all()]


def test_a_small_signal_on_a_large_offset_is_learnt(pump, tmp_path):
    assert ask(pump, "evaluate", log(tmp_path / "a.csv", "2024-06-04", 100))["score"] == 1


def test_an_unknown_class_counts_as_wrong_and_is_reported(pump, tmp_path):
    path = log(tmp_path / "a.csv", "2024-06-04", 4)
    write(path, path.read_text().replace("worn", "cracked", 1))
    report = ask(pump, "evaluate", path)
    assert report["score"] == 0.75
    assert report["unknown_classes"] == [{"class": "cracked", "samples": 1}]
    assert "'cracked' (1 sample)" in cli(pump, "evaluate", path).stdout


def test_a_mistyped_year_is_held_but_a_stream_that_resumes_is_not(pump, tmp_path):
    ((count, reason),) = held_after(pump, log(tmp_path / "a.csv", "2042-06-04 11:05", 1))
    assert count == 1 and "2042-06-04T11:05" in reason
    assert pump.store.versions.count() == 1
    assert held_after(pump, log(tmp_path / "b.csv", "2042-06-03 23:00", 120)) == []


def test_rows_with_a_dead_column_are_held(pump, tmp_path):
    holds = held_after(pump, log(tmp_path / "a.csv", "2024-06-04", 100, dead=range(25, 100)))
    assert sum(count for count, _ in holds) == 75
    assert all("column 'hz' is empty" in reason for _, reason in holds)


def test_notes_in_a_folder_of_tables_are_left_out(pump, tmp_path):
    log(tmp_path / "logs/monday.txt", "2024-06-04", 10)
    write(tmp_path / "logs/README.txt", "The logs of pump 3, in hz.\nAsk the shift lead.\n")
    write(tmp_path / "logs/monday.txt.reason.txt", "monday.txt: row 2\n")
    assert ask(pump, "ingest", tmp_path / "logs")["new"] == 10
    write(tmp_path / "logs/tuesday.txt", "time,hz,hum\n2024-06-05,hot,1\n")
    assert "tuesday.txt: row 2" in refusal(pump, "ingest", tmp_path / "logs")


def test_arrays_need_a_context_if_there_is_a_period(fresh, tmp_path):
    path = save(tmp_path / "a.npz", {"x": orbit(0, 0, 5)["x"]})
    assert "no array 'context'" in refusal(fresh, "ingest", path)


def test_tensors_are_in_raw_units_and_an_export_that_cannot_be_is_refused(pump, tmp_path):
    body = json.dumps(request(np.array([[1e7, 0], [1e7 + 0.1, 0]]), datatype="FP64")).encode()
    unpacked = protocol.unpack(body, None, pump.spec)
    samples = protocol.samples_of(unpacked, pump.spec, pump.settings.data)
    assert np.diff(samples.x[:, 0]) == pytest.approx(0.1) and np.abs(samples.x).max() < 1
    assert "column 'hz'" in refusal(pump, "export", 1, tmp_path / "model.onnx")


def test_a_moment_is_named_in_a_posix_zone():
    assert Axis(1, None, 3600, "JST-9").name(0) == "1970-01-01T09:00"


def test_the_columns_of_a_store_made_from_arrays_may_be_renamed_but_not_swapped(fresh):
    def status(columns):
        return cli(fresh, "status", env={"CUELINE_DATA__COLUMNS": columns})

    assert status("a,b,c").exit_code == status("a,b,d").exit_code == 0
    assert "'b' as input 1, but it was input 2" in status("b,a,d").stderr
