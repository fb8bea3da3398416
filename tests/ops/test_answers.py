import numpy as np
from support import refusal

from cueline.daemon.ops.data import prediction_files
from cueline.daemon.stream.read.options import Reading
from cueline.store.manifest import Spec
from cueline.store.records import Samples


def test_a_csv_holds_no_formula_and_opens_as_utf_8(tmp_path):
    columns = {
        "label": np.array(["-é"]),
        "probabilities": np.array([[0.75, 0.25]], np.float32),
        "domain": np.array([-30.0]),
        "version": np.array([2]),
        "covered": np.array([True]),
    }
    reading = Reading(Samples(np.ones((1, 3))), files=["=1+1.png"])
    prediction_files.write(
        tmp_path / "a.csv", columns, reading, Spec((3,), ("-é", "01"), 1, None, 1)
    )
    assert (tmp_path / "a.csv").read_text("utf-8").splitlines() == [
        '\ufeff"file","label","p(-é)","p(01)","domain","version","covered"',
        '"\'=1+1.png","\'-é",0.75,0.25,-30.0,2,1',
    ]


def test_answers_are_not_left_where_they_would_pass_for_a_manifest(fresh):
    assert "manifest" in refusal(fresh, "predict", fresh.inbox, "-o", fresh.inbox / "a.csv")


def test_the_time_zone_cannot_change_under_a_store(fresh, monkeypatch):
    monkeypatch.setenv("CUELINE_DATA__TIME_ZONE", "Pacific/Chatham")
    assert "the store was made with" in refusal(fresh, "status")
