import json
from types import SimpleNamespace

import numpy as np
import pytest
from readers import DATA, complaint, source, write
from support import request

from cueline.daemon.ops.domains import named_domain
from cueline.daemon.ops.reports import queries
from cueline.daemon.ops.setup.infer_spec import from_source
from cueline.daemon.serve.uploads import Upload
from cueline.daemon.settings import Settings
from cueline.daemon.stream import files
from cueline.daemon.stream.axis import Axis
from cueline.store.errors import CuelineError, NotFoundError


def table(path, *contexts):
    return write(path / "a.csv", "time;a;y\n" + "".join(f"{c};0.5;1\n" for c in contexts))


def berlin(path, period, *contexts, **data):
    return source(table(path, *contexts), period, time_zone="Europe/Berlin", **data)


@pytest.mark.parametrize(
    "text",
    [
        "18.5",
        "18:30",
        "6:30 pm",
        "2024-01-15 18:30",
        "2024-01-15T17:30:00Z",
        "2024-07-15T16:30:00Z",
        "2024/07/15 11:30 -05:00",
        "15 Jul 2024 18:30 CEST",
        "15 Jul 2024 19:30 GMT+3",
        "1721061000",
        "1721061000000",
    ],
)
def test_a_time_of_day_is_the_wall_clock_in_the_named_zone(tmp_path, text):
    _, spec = berlin(tmp_path, 24, "2024-01-01 12:00")
    assert files.decode_contexts([text], spec, DATA)[0] % 24 == 18.5


def test_periods_stay_apart_and_a_week_starts_on_monday(tmp_path):
    samples, _ = berlin(tmp_path, 168, "2024-03-31 23:30", "2024-04-01 00:30", "2024-04-08 00:30")
    assert (samples.context % 168).tolist() == [167.5, 0.5, 0.5]
    assert np.diff(samples.context).tolist() == [1, 168]


def test_without_a_period_time_elapses_through_both_clock_changes(tmp_path):
    spring = berlin(tmp_path, None, "2024-03-31 01:30", "2024-03-31 03:30")[0]
    clock = ("01:45", "02:15", "02:45", "02:15", "02:45", "03:15")
    autumn = berlin(tmp_path, None, *(f"2024-10-27 {c}" for c in clock), time_unit="minutes")[0]
    assert np.diff(spring.context).tolist() == [1]
    assert np.diff(autumn.context).tolist() == [30] * 5


def test_the_zone_of_init_is_recorded(tmp_path, monkeypatch):
    monkeypatch.setattr("tzlocal.get_localzone_name", lambda: "Asia/Tokyo")
    _, spec = source(table(tmp_path, "2024-01-01 12:00"), 24, time_zone=None)
    monkeypatch.undo()
    assert files.decode_contexts(["2024-01-01T00:00Z"], spec, DATA)[0] % 24 == 9


@pytest.mark.parametrize(
    ("period", "first", "later", "words"),
    [
        (None, "2024-01-01 12:00", "13", "source's were times"),
        (24, "2024-01-01 12:00", "45292.5", "from 0 to 24"),
        (360, "12", "2024-01-01 12:00", "were numbers"),
        (168, "2024-01-01 12:00", "13:00", "no date"),
        (24, "12", "March 2024", "lacks its year, month or day"),
        (24, "12", "1 May 2024 10:00 CST", "its offset"),
        (24, "12", "2024-13-01 10:00", "not a number or a time"),
        (24, "12", "25:00", "not a number or a time"),
    ],
)
def test_a_context_that_would_land_elsewhere_is_refused(tmp_path, period, first, later, words):
    _, spec = berlin(tmp_path, period, first)
    message = complaint(files.read_unlabelled, table(tmp_path, later), spec, DATA)
    assert words in message and "row 2, column 'time'" in message


def test_arrays_may_hold_times_and_are_held_to_the_same_axis(tmp_path):
    moments = np.array(["1970-01-02T00:00", "1970-01-02T06:00"], "datetime64[m]")
    np.savez(tmp_path / "s.npz", x=[1, 2], y=[0, 1], context=moments)
    np.savez(tmp_path / "a.npz", x=[1, 2], context=[3, 4])
    samples, spec = source(tmp_path / "s.npz")
    assert samples.context.tolist() == [24, 30]
    assert "were times" in complaint(files.read_unlabelled, tmp_path / "a.npz", spec, DATA)


def sent(form, context, spec):
    """The contexts that two samples get, from a request or a file of some form."""
    if form == "arrays":
        return files.decode_arrays([[1], [2]], context, spec, DATA).context.tolist()
    if form == "rows":
        rows = [{"a": 1, "time": each} for each in np.broadcast_to(context, 2).tolist()]
        return files.decode_rows(rows, spec, DATA).context.tolist()
    message = {"x": [[1], [2]], "context": context}
    if form == "tensors":
        message = request(np.ones((2, 1)), np.array(context, float, ndmin=1))
    return Upload(json.dumps(message).encode(), 2**20).read(spec, DATA)[0].context.tolist()


every_form = pytest.mark.parametrize("form", ["plain", "tensors", "arrays", "rows"])
every_clock = pytest.mark.parametrize(
    ("period", "first"), [(None, "2024-06-05 12:00"), (24, "2024-06-05 12:00"), (24, "12")]
)


@every_form
@every_clock
def test_a_number_may_be_a_unix_time(tmp_path, form, period, first):
    _, spec = berlin(tmp_path, period, first)
    noon, later = files.decode_contexts(["2024-06-05 12:00", "2024-06-05 14:00"], spec, DATA)
    assert sent(form, 1717581600, spec) == [noon, noon]
    assert sent(form, [1717581600, 1717588800000], spec) == [noon, later]


@every_form
@every_clock
@pytest.mark.parametrize("odd", [0, 12, 477106])
def test_another_number_among_unix_times_is_the_one_refused(tmp_path, form, period, first, odd):
    _, spec = berlin(tmp_path, period, first)
    for pair in ([1717581600, odd], [odd, 1717581600]):
        assert f": {odd} is not a Unix time" in complaint(sent, form, pair, spec)


@every_form
@pytest.mark.parametrize("context", [-1, 20240605, 4e9, 1e15 / 7])
def test_a_period_does_not_make_a_time_of_any_number(tmp_path, form, context):
    _, spec = berlin(tmp_path, 24, "2024-06-05 12:00")
    cause = "without separators" if context == 20240605 else "source's were times"
    assert cause in complaint(sent, form, context, spec)


def test_a_time_among_numbers_is_named(tmp_path):
    _, spec = berlin(tmp_path, 24, "12")
    assert "Write them all alike" in complaint(sent, "plain", [1717581600, "12:00"], spec)


@every_clock
def test_a_domain_may_be_named_by_a_unix_time(tmp_path, period, first):
    _, spec = berlin(tmp_path, period, first)
    project = SimpleNamespace(spec=spec, axis=Axis.of(spec), settings=Settings())
    for name in ("1717596012", "1717596012000", 1717596012):
        assert named_domain(project, name) == named_domain(project, "2024-06-05 16:00")
    for name in ("nan", "inf", *["36", "1e20"] * bool(period)):
        with pytest.raises(NotFoundError):
            named_domain(project, name)


def test_a_width_in_hours_for_unix_seconds_is_refused(tmp_path):
    rows = "".join(f"{1717581600 + 60 * n},{n % 7},{n % 2}\n" for n in range(100))
    path = write(tmp_path / "s.csv", f"time,a,y\n{rows}")

    def width(given):
        return from_source(path, None, Settings(stream={"domain_width": given}), None).spec

    with pytest.raises(CuelineError, match="an hour is 3600"):
        width(2)
    assert width(7200).domain_width == 7200


@pytest.mark.parametrize("form", ["plain", "tensors"])
@pytest.mark.parametrize("context", [60, 2e8, [477105.5, 60]])
def test_a_number_in_a_request_that_is_no_time_is_refused(tmp_path, form, context):
    _, spec = berlin(tmp_path, None, "2024-06-05 12:00")
    assert "source's were times" in complaint(sent, form, context, spec)


def test_a_request_keeps_the_numbers_and_times_that_it_gives(tmp_path):
    samples, spec = berlin(tmp_path, None, "2024-06-05 12:00", "2024-06-05 14:00")
    places = samples.context.tolist()
    assert sent("tensors", places, spec) == places
    assert sent("plain", ["2024-06-05 12:00", "2024-06-05 14:00"], spec) == places
    _, spec = berlin(tmp_path, None, "5")
    assert sent("plain", [1.234, -1e-7], spec) == [1.234, -1e-7]
    assert sent("plain", 1717581600, spec) == [1717581600] * 2
    assert "not a number" in complaint(sent, "plain", [], spec)


def test_a_stored_context_beyond_the_calendar_has_no_time(tmp_path):
    _, spec = berlin(tmp_path, None, "2024-06-05 12:00")
    assert queries.times(spec, 24) == ["1970-01-02T00:00:00+00:00"]
    assert queries.times(spec, 24, 1717581600) is None
