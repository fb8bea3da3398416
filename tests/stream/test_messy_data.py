"""Codes, typing mistakes and published formats: each gives the right value or a clear refusal."""

import io
import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import parquet
from readers import DATA, complaint, noise, picture, same, source, write

from cueline.daemon.gate.bad_inputs import dead_columns
from cueline.daemon.measure.outliers import clipped
from cueline.daemon.serve.uploads import Upload
from cueline.daemon.settings import DataSettings
from cueline.daemon.stream import files

START = datetime(2024, 6, 3)


def lines(count=60):
    """A header, and rows in which the pressure is near 3 if worn and 4 if sound."""
    rng = np.random.default_rng(0)
    return ["time,pressure,open,label"] + [
        f"{START + timedelta(minutes=5 * n)},{3 + n % 2 + rng.normal(0, 0.1):.3f},"
        f"{n % 3 == 0},{('worn', 'sound')[n % 2]}"
        for n in range(count)
    ]


def changed(path, row, column, cell):
    rows = [line.split(",") for line in lines()]
    rows[row - 1][column] = cell
    return write(path / "changed.csv", "".join(",".join(cells) + "\n" for cells in rows))


@pytest.fixture
def spec(tmp_path):
    return source(write(tmp_path / "clean.csv", "\n".join(lines())))[1]


@pytest.mark.parametrize("code", ["-9999", "-999.0", "9999", "-200", "999.9", "-99", "65535"])
def test_a_code_counts_as_missing_but_never_decides_a_prediction(tmp_path, spec, caplog, code):
    empty = source(changed(tmp_path, 12, 1, ""))[0]
    samples, coded = source(path := changed(tmp_path, 12, 1, code))
    assert same(samples, empty)
    assert f"'pressure' holds '{code}' (first in row 12" in caplog.text
    assert files.read_unlabelled(path, spec, DATA).x[10, 0] == np.float32(
        spec.layout.features[0].fill
    )
    assert "row 12, column 'pressure'" in complaint(files.read_named, path, spec, DATA)
    row = {"pressure": float(code), "open": True}
    assert "row 1, column 'pressure'" in complaint(files.decode_rows, [row], spec, DATA)
    assert files.decode_rows([row], coded, DATA).x[0, 0] == samples.x[10, 0]


@pytest.mark.parametrize(
    "values",
    [[950, 999, 1020.5], [-150, -200, 30], [0, 0, 999, 0], [0.5, 2, 670_687.5], [60, 80, 99.9]],
)
def test_a_reading_that_only_looks_like_a_code_is_kept(tmp_path, values):
    path = write(tmp_path / "a.csv", "a,y\n" + "".join(f"{value},1\n" for value in values))
    assert source(path)[0].x[:, 0].tolist() == np.float32(values).tolist()


def test_only_gross_values_are_clipped_for_training_and_they_stay_apart():
    rng = np.random.default_rng(0)
    rare = np.arange(300) == 7
    x = np.column_stack([rng.normal(size=300), rng.lognormal(size=300), 500.0 * rare])
    assert np.array_equal(clipped(x), x)
    x[7, 0] = 1e9
    assert x[~rare, 0].max() < clipped(x)[7, 0] < 10


def test_a_dead_column_is_told_from_one_that_rests_at_its_median(tmp_path):
    def read(cells):
        path = write(tmp_path / "b.csv", "rain,b\n" + "".join(f"{cell},1\n" for cell in cells))
        x = files.read_unlabelled(path, spec, DATA).x
        return list(dead_columns(x, np.arange(len(x)), good.x, spec.layout, min_run=20))

    good, spec = source(write(tmp_path / "a.csv", "rain,y\n" + "0,1\n0,1\n2.5,0\n" * 9))
    assert read(["0"] * 50) == read(["", "1"] * 25) == []
    (found,) = read(["1"] * 10 + [""] * 30 + ["0"] * 10)
    assert "'rain'" in found.message() and np.flatnonzero(found.rows).tolist() == list(
        range(10, 40)
    )


def test_a_renamed_key_is_refused_but_an_omitted_one_is_missing(tmp_path, spec):
    def saved(*rows):
        return write(tmp_path / "a.jsonl", "".join(json.dumps(row) + "\n" for row in rows))

    whole, omitted = {"pressure": 1, "open": True, "y": 1}, {"open": True, "y": 0}
    assert len(files.read_unlabelled(saved(whole, omitted), spec, DATA)) == 2
    path = saved(whole, whole, omitted | {"press": 2})
    for message in (complaint(files.read_unlabelled, path, spec, DATA), complaint(source, path)):
        assert "row 3 lacks 'pressure', and has 'press'" in message


@pytest.mark.parametrize(
    ("column", "cell"),
    [(0, "2042-06-03 01:00"), (0, "2023-06-03 01:00"), (3, "worn."), (3, "suond")],
)
def test_a_mistyped_year_or_label_in_the_source_is_refused_by_row(tmp_path, column, cell):
    message = complaint(source, changed(tmp_path, 12, column, cell))
    assert "row 12" in message and "mistyped" in message


@pytest.mark.parametrize(
    ("common", "rare"), [("worn", "cracked"), ("im", "imS"), ("class 1", "class 11"), ("A", "A+")]
)
def test_a_rare_class_is_kept_and_named(tmp_path, caplog, common, rare):
    path = write(tmp_path / "a.csv", "a,y\n" + f"0.5,{common}\n" * 30 + f"1.5,{rare}\n")
    assert set(source(path)[1].classes) == {common, rare}
    assert f"{rare!r} becomes a class" in caplog.text and "row 32" in caplog.text


def test_truth_values_are_the_same_as_words_and_digits(tmp_path, spec):
    digits = write(tmp_path / "a.csv", "pressure,open,y\n3,1,a\n3,0,b\n")
    words = write(tmp_path / "b.csv", "pressure,open,y\n3,TRUE,a\n3,False,b\n")
    assert files.read_unlabelled(digits, spec, DATA).x.tolist() == [[3, 0, 1], [3, 1, 0]]
    assert files.read_unlabelled(words, source(digits)[1], DATA).x.tolist() == [[3, 1], [3, 0]]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("2024-06-04 18-45-00", "2024-06-04 18:45"),
        ("2024-06-04_10-05-30", "2024-06-04 10:05:30"),
        ("2024-06-04T17-30-00Z", "2024-06-04 17:30Z"),
        ("24.6.2024 18.30", "2024-06-24 18:30"),
        ("24/06/2024 18.00.00", "2024-06-24 18:00"),
        ("4 Jun 2024 6.30 pm", "2024-06-04 18:30"),
        ("2024-06-30 24:00:00", "2024-07-01 00:00"),
        ("30.06.2024 24:00", "2024-07-01 00:00"),
        ("2016-12-31T23:59:60Z", "2017-01-01 00:00Z"),
        ("2017-01-01 08:59:60.5+09:00", "2017-01-01 00:00:00.5Z"),
    ],
)
def test_a_clock_time_is_read_whatever_separates_its_parts(tmp_path, written, meant):
    _, spec = source(changed(tmp_path, 2, 1, "3"), time_zone="Asia/Tokyo")
    moment = datetime.fromisoformat(meant if meant.endswith("Z") else f"{meant}+09:00")
    assert files.decode_contexts([written], spec, DATA)[0] == moment.timestamp() / 3600


@pytest.mark.parametrize("text", ["2024-06-04 18.5", "2024-06-04 24:30", "4 Jun 2024 10:00 -3000"])
def test_an_impossible_time_is_refused(spec, text):
    assert "not a number or a time" in complaint(files.decode_contexts, [text], spec, DATA)


@pytest.mark.parametrize(
    ("rule", "winter", "summer"),
    [("JST-9", 9, 9), ("<+0530>-5:30", 5.5, 5.5), ("CET-1CEST,M3.5.0,M10.5.0/3", 1, 2)],
)
def test_the_machines_zone_may_be_a_posix_rule(tmp_path, monkeypatch, rule, winter, summer):
    monkeypatch.setenv("TZ", rule)
    _, spec = source(changed(tmp_path, 2, 1, "3"), 24, time_zone=None)
    monkeypatch.undo()
    hours = files.decode_contexts(["2024-01-01T00:00Z", "2024-07-01T00:00Z"], spec, DATA) % 24
    assert hours.tolist() == [winter, summer]


@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
def test_parquet_durations_keep_their_unit(tmp_path, unit):
    durations = pa.array([timedelta(minutes=90)], pa.duration(unit))
    parquet.write_table(
        pa.table({"time": durations, "a": durations, "y": [1]}), tmp_path / "a.parquet"
    )
    samples, _ = source(tmp_path / "a.parquet")
    assert (samples.x.tolist(), samples.context.tolist()) == ([[5400]], [1.5])


def test_parquet_int96_times_are_in_utc(tmp_path):
    table = pa.table({"time": [datetime(2024, 6, 3, 1, tzinfo=UTC)], "a": [0.5], "y": [1]})
    parquet.write_table(table, tmp_path / "a.parquet", flavor="spark", store_schema=False)
    assert source(tmp_path / "a.parquet", 24, time_zone="Asia/Tokyo")[0].context[0] % 24 == 10


PUBLISHED = {
    "row names.txt": (
        '"date","a","b","y"\n"7","2024-03-13 18:00:00",1.5,2,0\n"9","2024-03-13 19:00:00",2.5,3,1\n'
    ),
    "write.table.txt": (
        '"date" "a" "b" "y"\n"x" "2024-03-13 18:00" 1.5 2 0\n"z" "2024-03-13 19:00" 2.5 3 1\n'
    ),
    "dotted times.csv": (
        "Date;Time;a;b;y;;\n13/03/2024;18.00.00;1,5;2;0;;\n13/03/2024;19.00.00;2,5;3;1;;\n;;;;;;\n"
    ),
    "aligned.data": "  time   a  b y\n 18:00 1.5\t2 0 \n 19:00 2.5\t3 1 \n",
    "no units.csv": "time,a,b,y\n,-,-,\n18:00,1.5,2,0\n19:00,2.5,3,1\n",
    "rates.csv": "time,a,b,y\nhh:mm,1/min,[-],\n18:00,1.5,2,0\n19:00,2.5,3,1\n",
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_table_is_read_as_it_was_published(tmp_path, name):
    samples, _ = source(write(tmp_path / name, PUBLISHED[name]), 24)
    assert (samples.x.tolist(), samples.y.tolist()) == ([[1.5, 2], [2.5, 3]], [0, 1])
    assert (samples.context % 24).tolist() == [18, 19]


def test_unquoted_decimal_commas_are_not_taken_for_row_names(tmp_path):
    assert "3 cells" in complaint(source, write(tmp_path / "a.csv", "a,y\n1,5,0\n2,5,1\n"))


@pytest.mark.parametrize("separator", [",", "  ", "\t"])
def test_a_table_without_a_header_needs_names(tmp_path, separator):
    path = write(tmp_path / "a.data", "5.5,3,y\n4.5,3,n\n4,2,y\n\n".replace(",", separator))
    assert "no header" in (message := complaint(source, path)) and "--header" in message
    samples, spec = source(path, header="a,b,y")
    assert samples.x.tolist() == [[5.5, 3], [4.5, 3], [4, 2]]
    assert same(files.read_labelled(path, spec, DataSettings(header="a,b,y")), samples)


@pytest.mark.parametrize("header", ["0,1,2,3", "1,2,3,4", "400,410,420,sugar"])
def test_column_names_may_be_numbers(tmp_path, header):
    path = write(tmp_path / "a.csv", f"{header}\n.5,.25,.5,7\n.5,.75,.5,8\n")
    samples, spec = source(path, label=header.split(",")[-1])
    assert samples.y.tolist() == [7, 8] and same(files.read_labelled(path, spec, DATA), samples)


@pytest.mark.parametrize("suffix", ["bmp", "pgm", "webp"])
def test_other_image_formats_give_the_same_pixels_and_a_readme_is_no_manifest(tmp_path, suffix):
    picture(tmp_path / "dog/a.png", noise(0))
    Image.fromarray(noise(0)).save(other := tmp_path / f"dog/b.{suffix}", lossless=True)
    write(tmp_path / "README.txt", 'Files\nSee a.png\n"Open quote, and so on\n')
    samples, spec = source(tmp_path)
    sent = Upload(other.read_bytes(), 2**20).read(spec, DATA)[0]
    assert np.array_equal([*samples.x, *sent.x], [noise(0)[..., None]] * 3)


def test_a_table_that_starts_like_an_image_is_a_table(tmp_path):
    _, spec = source(write(tmp_path / "a.csv", "BMI,P5,y\n20,1,0\n"))
    for body in (b"BMI,P5\n20,1\n", b"P5\tBMI\n1\t20\n"):
        assert Upload(body, 2**20).read(spec, DATA)[0].x.tolist() == [[20, 1]]


def test_an_offset_is_subtracted_alike_from_every_form_of_input(tmp_path):
    hz = 1e7 + np.array([0.3, 0.4, 0.3, 0.4])
    path = write(tmp_path / "a.csv", "hz,y\n" + "".join(f"{value},1\n" for value in hz))
    samples, spec = source(path)
    assert np.allclose(samples.x[:, 0], [0, 0.1, 0, 0.1], atol=1e-6)
    np.savez(tmp_path / "a.npz", x=hz, y=[1] * 4)
    np.savez(packed := io.BytesIO(), x=hz)
    rows, plain = [{"hz": value} for value in hz], {"x": hz[:, None].tolist()}
    for body in (
        path.read_bytes(),
        packed.getvalue(),
        *(json.dumps(m).encode() for m in (rows, plain)),
    ):
        assert np.array_equal(Upload(body, 2**20).read(spec, DATA)[0].x, samples.x)
    assert np.array_equal(source(tmp_path / "a.npz")[0].x, samples.x)
    message = complaint(files.decode_arrays, hz.astype(np.float32), None, spec, DATA)
    assert "'hz'" in message and "float64" in message
    assert files.read_source(path, DATA, None, adopted=True)[0].x[0, 0] == 1e7


def test_a_constant_with_rounding_errors_gets_no_offset(tmp_path):
    np.savez(tmp_path / "a.npz", x=[0.3, 0.1 + 0.2] * 3, y=[0, 1] * 3)
    assert source(tmp_path / "a.npz")[1].layout.offsets == ()


def test_a_code_is_found_beside_readings_that_round_to_a_code(tmp_path):
    rows = "".join(f"{1e7 + n / 100},{n % 2}\n" for n in range(30))
    _, spec = source(write(tmp_path / "a.csv", f"hz,y\n-9999,0\n{rows}"))
    assert spec.layout.features[0].codes == (-9999,) and spec.layout.offsets


@pytest.mark.parametrize(
    ("contexts", "period", "words"),
    [
        ([0, 1, -9999], None, "row 4"),
        ([2085060310, 2085060311], 168, "without separators"),
        ([20240603, 20240604], 168, "without separators"),
        ([202406030000, 202406030015], 168, "without separators"),
    ],
)
def test_a_context_that_is_a_code_or_a_compact_date_is_refused(tmp_path, contexts, period, words):
    rows = "".join(f"{context},1.5,{n % 2}\n" for n, context in enumerate(contexts))
    assert words in complaint(source, write(tmp_path / "a.csv", f"context,a,y\n{rows}"), period)


@pytest.mark.parametrize("body", [b'{"a": -7999}', b"a\n-7999\n"])
def test_a_posted_code_is_missing_in_the_stream_but_refused_in_a_prediction(tmp_path, body):
    _, spec = source(write(tmp_path / "a.csv", "a,y\n3,0\n3.5,1\n4,0\n"))
    assert Upload(body, 2**20, predicting=False).read(spec, DATA)[0].x.tolist() == [[3.5]]
    assert "a code" in complaint(Upload(body, 2**20).read, spec, DATA)
