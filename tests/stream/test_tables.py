import json
from dataclasses import replace
from datetime import datetime

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet
from readers import DATA, complaint, same, source, write

from cueline.daemon.settings import DataSettings
from cueline.daemon.stream import files
from cueline.daemon.stream.read.tabular import table
from cueline.store.layout import Layout
from cueline.store.manifest import Cue, Manifest

CLEAN = """\
timestamp,heat,mode,label
2024-03-04 06:00,20.5,auto,ok
2024-03-05 12:30,-1.25,manual,wörn
2024-03-13 18:00,,auto,ok
2024-03-14 23:45,1200,,wörn
"""
LINES = CLEAN.splitlines()
ROWS = [
    {"timestamp": datetime(2024, 3, 4, 6), "heat": 20.5, "mode": "auto", "label": "ok"},
    {"timestamp": datetime(2024, 3, 5, 12, 30), "heat": -1.25, "mode": "manual", "label": "wörn"},
    {"timestamp": datetime(2024, 3, 13, 18), "heat": None, "mode": "auto", "label": "ok"},
    {"timestamp": datetime(2024, 3, 14, 23, 45), "heat": 1200.0, "mode": None, "label": "wörn"},
]


def each_line(change):
    return "".join(f"{change(number, line)}\n" for number, line in enumerate(LINES))


def redated(spelling):
    return each_line(
        lambda n, line: f"{ROWS[n - 1]['timestamp']:{spelling}}{line[16:]}" if n else line
    )


@pytest.fixture
def clean(tmp_path):
    return source(write(tmp_path / "clean.csv", CLEAN), 24)


def test_a_table_becomes_numbers_categories_and_text_labels(clean):
    samples, spec = clean
    assert samples.x.tolist() == [[20.5, 1, 0], [-1.25, 0, 1], [20.5, 1, 0], [1200, 0, 0]]
    assert (samples.context % 24).tolist() == [6, 12.5, 18, 23.75]
    assert samples.y.tolist() == ["ok", "wörn", "ok", "wörn"]
    manifest = Manifest(spec, "", {}, "", Cue("", ()), {})
    assert Manifest.from_bytes(manifest.to_bytes()) == manifest


SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "a byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "capitals": CLEAN.replace(LINES[0], LINES[0].upper()).replace("manual", "Manual"),
    "empty rows": CLEAN.replace("\n", "\n\n  \n,,,\n"),
    "a title": "Line 3; export, March\nDate,2024-04-01\n\n" + CLEAN,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "an index": each_line(lambda n, line: f"{n or ''},{line}"),
    "identifiers": each_line(lambda n, line: f"{line},{f'A{n}' if n else 'part_id'}"),
    "padding": CLEAN.replace(",", " ,  "),
    "no last line end": CLEAN.strip(),
    "a header said twice": CLEAN.replace(LINES[2], f"{LINES[0]}\n{LINES[2]}"),
    "units": CLEAN.replace(LINES[0], f"{LINES[0]}\n,°C,,"),
    "thousands": CLEAN.replace("1200", '"1,200.0"'),
    "a word for nothing": CLEAN.replace(",,auto", ",N/A,auto"),
    "separate accents": CLEAN.replace("ö", "o\u0308", 1),
    "day first": redated("%d/%m/%Y %H:%M"),
    "month first": redated("%m/%d/%y %I:%M %p"),
    "month names": redated("%d %b %Y %H:%M"),
    "date and time apart": redated("%d.%m.%Y,%H:%M").replace("timestamp", "Date,Time"),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_table_as_people_save_it_reads_as_the_clean_one(clean, tmp_path, text):
    path = write(tmp_path / "saved.CSV", text)
    assert same(source(path, 24)[0], clean[0])
    assert same(files.read_labelled(path, clean[1], DATA), clean[0])


def test_json_lines_parquet_and_request_rows_read_as_csv_does(clean, tmp_path):
    samples, spec = clean
    lines = [json.dumps(row, default=str) for row in ROWS]
    parquet.write_table(pa.Table.from_pylist(ROWS), tmp_path / "a.parquet")
    assert same(source(write(tmp_path / "a.jsonl", "\n".join(lines)), 24)[0], samples)
    assert same(source(tmp_path / "a.parquet", 24)[0], samples)
    assert same(
        files.decode_rows(list(map(json.loads, lines)), spec, DATA), replace(samples, y=None)
    )


def test_floats_written_with_semicolons_come_back_bit_for_bit(tmp_path):
    x = np.random.default_rng(0).random((200, 10), np.float32)
    rows = [";".join([str(n), *map(str, row), "ab"[n % 2]]) for n, row in enumerate(x)]
    text = "\n".join([";".join(["context", *"cdefghijkl", "typist"]), *rows]).replace(".", ",")
    samples, _ = source(write(tmp_path / "a.csv", text), label="typist")
    assert np.array_equal(samples.x, x)
    assert samples.context.tolist() == list(range(200))


def test_columns_are_matched_by_name_and_a_stream_label_is_never_read(clean, tmp_path, caplog):
    path = write(tmp_path / "a.csv", "Mode,new,label,HEAT\nmanual,1,,3\neco,2,,\n")
    assert files.read_unlabelled(path, clean[1], DATA).x.tolist() == [[3, 0, 1], [20.5, 0, 0]]
    assert "'eco' (first in row 3)" in caplog.text


@pytest.mark.parametrize(
    ("written", "read"), [("2 10 -1", [2, 10, -1]), ("1.0 2.0", [1, 2]), ("01 2", ["01", "2"])]
)
def test_only_whole_number_labels_become_numbers(tmp_path, written, read):
    text = "a,y\n" + "".join(f"0.5,{label}\n" for label in written.split())
    assert source(write(tmp_path / "a.csv", text))[0].y.tolist() == read


def test_counters_and_names_are_left_out_with_a_warning_unless_asked_for(tmp_path, caplog):
    text = "n,part,code,a,y\n" + "".join(f"{n},p{n},{n % 2},0.{n},{n % 2}\n" for n in range(12))
    path = write(tmp_path / "a.csv", text)
    assert [feature.name for feature in source(path)[1].layout.features] == ["code", "a"]
    assert "'n'" in caplog.text and "'part'" in caplog.text
    assert source(path, columns="n,code", categories="code")[0].x[3].tolist() == [3, 0, 1]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN.replace("20.5", "hot"), ["row 2, column 'heat'", "'hot'"]),
        (CLEAN.replace("1200", "1e300"), ["row 5, column 'heat'", "too large"]),
        (CLEAN.replace("auto,ok", "auto,"), ["row 2, column 'label'", "missing"]),
        (CLEAN.replace("2024-03-05 12:30", ""), ["row 3, column 'timestamp'", "missing"]),
        (CLEAN.replace("auto,ok", "auto,OK", 1), ["row 4, column 'label'", "only in case"]),
        (CLEAN.replace("20.5", "20,5"), ["row 2 has 5 cells"]),
        (CLEAN.replace("mode", "class"), ["'class', 'label'", "--label"]),
        (CLEAN.replace("label", "state"), ["--label", "'heat', 'mode', 'state'"]),
        (CLEAN.replace("timestamp", "when"), ["--context 'when'"]),
        (CLEAN.replace("mode", "heat"), ["columns 2 and 3"]),
        (CLEAN + "Total,1219,,\n", ["row 6", "summary"]),
        (LINES[0], ["no rows"]),
        ("a;y\n1,234;0\n2,500;1\n", ["row 2, column 'a'", "data.decimal"]),
        ("date,a,y\n01/02/2024,1,0\n", ["row 2, column 'date'", "data.date_order"]),
        ("date,a,y\n45355.25,1,0\n", ["count of days"]),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_a_bad_or_ambiguous_table_is_refused_with_its_place(tmp_path, text, words):
    message = complaint(source, write(tmp_path / "a.csv", text), 24)
    assert [word for word in ["a.csv", *words] if word not in message] == []


def test_settings_settle_what_a_file_leaves_open(tmp_path):
    path = write(tmp_path / "a.csv", "date;a;y\n01/02/1970;1,234;é\n", "cp1252")
    assert "data.encoding" in complaint(source, path)
    samples, _ = source(path, encoding="cp1252", decimal="comma", date_order="month-first")
    assert (samples.x[0, 0], samples.context[0], samples.y[0]) == (np.float32(1.234), 24, "é")


def test_a_short_file_is_read_with_the_formats_of_the_source(tmp_path):
    _, spec = source(write(tmp_path / "s.csv", "date;a;y\n31/01/1970;0,5;1\n"))
    short = files.read_unlabelled(
        write(tmp_path / "a.csv", "date;a\n02/01/1970;1,250\n"), spec, DATA
    )
    other = files.read_unlabelled(write(tmp_path / "b.csv", "a\n1.25\n"), spec, DATA)
    doubtful = write(tmp_path / "c.csv", "a\n1.250\n")
    assert "decimals or thousands" in complaint(files.read_unlabelled, doubtful, spec, DATA)
    assert (short.x[0, 0], short.context[0], other.x[0, 0]) == (1.25, 24, 1.25)


def test_a_store_without_column_names_takes_them_from_the_settings(clean, tmp_path):
    spec, path = replace(clean[1], layout=Layout()), write(tmp_path / "a.csv", "c,b,a\n3,2,1\n")
    assert "data.columns" in complaint(files.read_unlabelled, path, spec, DATA)
    named = DataSettings(columns="a,b,c")
    assert files.read_unlabelled(path, spec, named).x.tolist() == [[1, 2, 3]]
    assert "takes 3" in complaint(files.read_unlabelled, path, spec, DataSettings(columns="a,b"))
    spec = replace(spec, layout=files.layout_without_source(named, None))
    gap = write(path, "c,b,a\n3,,1\n")
    assert "row 2, column 'b'" in complaint(files.read_unlabelled, gap, spec, DATA)


def test_a_table_past_the_limits_is_refused_unread(tmp_path):
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(2**29)
    parquet.write_table(pa.table({"a": pa.nulls(table.MAX_CELLS + 1)}), tmp_path / "a.parquet")
    for name in ("a.csv", "a.parquet"):
        assert "Split the file" in complaint(source, tmp_path / name)
