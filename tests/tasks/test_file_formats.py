"""The same data gives the same rows, however it was saved."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re
import subprocess
import sys
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from probesweep.errors import ProbesweepError
from probesweep.study.task_specs import FileTask
from probesweep.tasks.files import read_task_file
from probesweep.tasks.files.table import LIMITS

HEADER = ("text", "label")
AWKWARD = [
    "NA",
    "null",
    "007",
    'She said "hi", twice; ok',
    '"Stop," he said',
    "two\nlines",
    "Café naïve señor",
]
TEXTS = AWKWARD + [f"Sentence {number}." for number in range(53)]
LABELS = [number % 2 for number in range(60)]
ROWS = list(zip(TEXTS, LABELS, strict=True))
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
PLAIN = [(f"Sentence {number}.", number % 2) for number in range(60)]

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)


def delimited(rows, delimiter=",", line_end="\n", **options):
    stream = io.StringIO()
    csv.writer(stream, delimiter=delimiter, lineterminator="\n", **options).writerows(rows)
    return stream.getvalue().replace("\n", line_end)


def unquoted(rows, delimiter="\t"):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def edited_sheet(data, pattern, replacement):
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(stream := io.BytesIO(), "w") as new:
        for name in old.namelist():
            part = old.read(name)
            if "worksheets/" in name:
                part, count = re.subn(pattern, replacement, part)
                assert count
            new.writestr(name, part)
    return stream.getvalue()


def zipped(**members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def parquet(columns, **options):
    pq.write_table(pa.table(columns), stream := io.BytesIO(), **options)
    return stream.getvalue()


def json_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def replaced(rows, texts):
    return [(texts.get(index, text), label) for index, (text, label) in enumerate(rows)]


def pairs_of(rows):
    return list(zip(rows.texts, rows.labels, strict=True))


@pytest.fixture
def read(tmp_path):
    def read(content, name="task.csv", **keys):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_task_file(FileTask(name="task", file=name, **keys), tmp_path / name)

    return read


CSV = delimited([HEADER, *ROWS])
COLUMNS = {"text": TEXTS, "label": LABELS}
FORMS = {
    "clean.csv": CSV,
    "bom.csv": CSV.encode("utf-8-sig"),
    "mac.csv": CSV.replace("\n", "\r"),
    "dos.csv": CSV.replace("\n", "\r\n") + "\x1a",
    "no-last-line-end.csv": CSV.rstrip(),
    "utf-32.csv": CSV.encode("utf-32"),
    "unmarked-utf-16.csv": CSV.encode("utf-16-be"),
    "decomposed.csv": CSV.replace("é", "e\u0301"),
    "unicode-text.txt": delimited([HEADER, *ROWS], "\t", "\r\n").encode("utf-16"),
    "german.csv": "sep=;\n" + delimited([HEADER, *((t, ["FALSCH", "WAHR"][n]) for t, n in ROWS)], ";"),
    "decimal-commas.csv": delimited([HEADER, *((t, f"{n},0") for t, n in ROWS)], ";"),
    "title.csv": "My data,\n,\n" + CSV + ",\n\n,\n",
    "index.csv": delimited([("", " Text", "LABEL "), *((i, *row) for i, row in enumerate(ROWS))]),
    "r-row-names.tsv": delimited([HEADER, *((i, *row) for i, row in enumerate(ROWS))], "\t"),
    "trailing-delimiters.csv": delimited([HEADER, *((*row, "") for row in ROWS)]),
    "all-quoted.tsv": delimited([HEADER, *ROWS], "\t", quoting=csv.QUOTE_ALL),
    "backslashes.csv": delimited([HEADER, *ROWS], quoting=csv.QUOTE_ALL, doublequote=False, escapechar="\\"),
    "padded.csv": CSV.replace('",1', '" , 1'),
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "packed.jsonl.bz2": bz2.compress(json_lines(RECORDS).encode()),
    "packed-misnamed.csv": lzma.compress(CSV.encode()),
    "packed.zip": zipped(**{"data/task.csv": CSV, "__MACOSX/data/._task.csv": "x"}),
    "lines.jsonl": json_lines(RECORDS),
    "lines-misnamed.txt": json_lines(RECORDS),
    "key-case.jsonl": json_lines([{"Text": "NA", "Label ": 0}, *RECORDS[1:]]),
    "records.json": json.dumps(RECORDS, indent=1),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "lists.json": json.dumps(COLUMNS),
    "grid.json": json.dumps([HEADER, *ROWS]),
    "pandas-columns.json": json.dumps({name: dict(enumerate(cells)) for name, cells in COLUMNS.items()}),
    "pandas-index.json": json.dumps(dict(enumerate(RECORDS))),
    "pandas-split.json": json.dumps({"columns": HEADER, "index": list(range(60)), "data": ROWS}),
    "floats.parquet": parquet({**COLUMNS, "label": [float(n) for n in LABELS], "vector": [[0.5]] * 60}),
    "truths.parquet": parquet({**COLUMNS, "label": [bool(n) for n in LABELS]}, row_group_size=7),
    "delta.parquet": parquet(COLUMNS, use_dictionary=False, column_encoding={"text": "DELTA_BYTE_ARRAY"}),
    "title.xlsx": workbook(Empty=[], Data=[["My data"], [], HEADER, *ROWS]),
    "escaped-return.xlsx": workbook(Data=[HEADER, *replaced(ROWS, {5: "two_x000D_\nlines"})]),
    "short-range.xlsx": edited_sheet(workbook(Data=[HEADER, *ROWS]), b'ref="A1:B61"', b'ref="A1:B55"'),
    "workbook-misnamed.csv": workbook(Data=[HEADER, *((t, bool(n)) for t, n in ROWS)]),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_rows_without_a_warning(read, name):
    rows = read(FORMS[name], name)
    assert pairs_of(rows) == ROWS
    assert rows.warnings == []
    assert rows.digest() == read(CSV).digest()


def texts_of(alphabet):
    texts = st.text(alphabet, min_size=1, max_size=12).map(str.strip).filter(bool)
    return st.dictionaries(st.integers(0, 59), texts, min_size=1, max_size=6)


@seeded
@given(
    texts=texts_of('ab ""\',;|\t\n\\=$<é猫'),
    delimiter=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    step=st.sampled_from([1, -1]),
)
def test_standard_csv_is_read_back(read, texts, delimiter, line_end, encoding, quoting, step):
    rows = replaced(PLAIN, texts)
    content = delimited([row[::step] for row in [HEADER, *rows]], delimiter, line_end, quoting=quoting)
    assert pairs_of(read(content.encode(encoding), quotes="csv")) == rows
    could_be_two_rows = any("\t" in text and "\n" in text for text in texts.values())
    if not (delimiter == "\t" and could_be_two_rows):
        assert pairs_of(read(content.encode(encoding))) == rows


@seeded
@given(texts=texts_of('ab "",'), delimiter=st.sampled_from(",\t"), step=st.sampled_from([1, -1]))
def test_stray_quotes_never_merge_rows(read, texts, delimiter, step):
    rows = replaced(PLAIN, {index: f"x{text}"[index % 2 :] for index, text in texts.items()})
    try:
        found = read(unquoted([row[::step] for row in [HEADER, *rows]], delimiter))
    except ProbesweepError as error:
        found, message = None, str(error)
    if found is None:
        assert re.search(r"line \d+", message)
    else:
        assert found.labels == LABELS


@settings(seeded, max_examples=15)
@given(texts=texts_of("ab0 \"',\t\n\\$<é猫\u2028😀"))
def test_structured_formats_keep_any_text(read, texts):
    rows = replaced(PLAIN, texts)
    records = [dict(zip(HEADER, row, strict=True)) for row in rows]
    columns = {name: [record[name] for record in records] for name in HEADER}
    for content in (json_lines(records), json.dumps(records), parquet(columns), workbook(A=[HEADER, *rows])):
        assert pairs_of(read(content)) == rows


@seeded
@given(name=st.sampled_from(sorted(FORMS)), start=st.integers(0, 1500), junk=st.binary(max_size=4))
def test_a_damaged_file_is_read_or_gets_a_message_that_names_it(read, name, start, junk):
    data = FORMS[name].encode() if isinstance(FORMS[name], str) else FORMS[name]
    try:
        outcome = len(read(data[:start] + junk + data[start + 2 :], name).texts) >= 50
    except ProbesweepError as error:
        outcome = name in str(error)
    assert outcome


@pytest.mark.parametrize(
    "texts",
    [
        {3: '"Never closed'},
        {3: '"Stop," he said', 9: 'a 5" nail'},
        {3: '"Opens here', 9: 'and closes here"'},
        {3: '"Opens here', 4: 'and closes here"'},
        {3: '"A whole quotation."', 9: 'He said "no".'},
        {3: '"A whole quotation."'},
        {3: '"Well, a quotation."', 9: "Well, none."},
    ],
)
def test_bare_quotes_in_a_tsv_stay_text(read, texts):
    rows = replaced(PLAIN, texts)
    assert pairs_of(read(unquoted([HEADER, *rows]))) == rows


def test_a_doubtful_quote_is_settled_by_the_key(read):
    content = unquoted([HEADER, *replaced(PLAIN, {0: '"Hello."'})])
    assert re.search("line 2.*`quotes: csv`", read(content).warnings[0])
    assert read(content, quotes="csv").texts[0] == "Hello."
    assert read(content, quotes="literal").texts[0] == '"Hello."'
    assert read(content, quotes="literal").warnings == []


def test_excel_wraps_commas_even_between_tabs(read):
    rows = read(unquoted([HEADER, *replaced(PLAIN, {0: '"Well, hello."'})]))
    assert (rows.texts[0], rows.warnings) == ("Well, hello.", [])


def test_quotes_that_swallow_a_whole_class_are_noticed(read):
    rows = [('"Opens', 2), ("Hidden", 2), ("Hidden too", 2), ('closes"', 0), *PLAIN]
    assert re.search("line 2: .* look like rows", read(unquoted([HEADER, *rows], ",")).warnings[0])


def test_rows_that_are_left_out_or_uneven_are_counted(read):
    assert "line 1: left out 1 full row" in read("Early sentence,1\n" + CSV).warnings[0]
    joined = read(CSV + "\ufefftext,label\nLate sentence,1\n")
    assert (joined.texts[-2:], len(joined.texts)) == ([TEXTS[-1], "Late sentence"], 61)
    assert "line 63: left out 1 full row as titles or headers" in joined.warnings[0]
    uneven = read(unquoted([(*HEADER, "note"), ("Short", 1), *((*row, "x") for row in PLAIN)], ","))
    assert "line 2: most rows have 3 cells, but not 1 row" in uneven.warnings[0]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Þetta er góður dagur, og það er æðislegt veður"),
        ("cp1252", "She said that it\u2019s “the best one of them all” and that is the end of it"),
        ("mac_roman", "Le café est déjà fermé à Noël"),
        ("cp850", "Die Mädchen grüßen schön"),
        ("cp1250", "Čaša je puna, a đak šuti i žuri kući"),
        ("cp1251", "Кошка спит дома"),
        ("gbk", "猫在睡觉"),
    ],
)
def test_a_code_page_is_read_with_a_warning_that_names_it(read, encoding, text):
    rows = [(f"{text} {number}.", label) for number, label in enumerate(LABELS)]
    content = delimited([HEADER, *rows]).encode(encoding)
    guessed = read(content)
    assert pairs_of(guessed) == rows
    confirmed = read(content, encoding=re.search("line 2: .*`encoding: (.+)`", guessed.warnings[0])[1])
    assert (pairs_of(confirmed), [warning for warning in confirmed.warnings if "encoding" in warning]) == (rows, [])


@pytest.mark.parametrize(("encoding", "text"), [("cp1252", "café"), ("utf-8", "é"), ("utf-8", "a ~{ab~}")])
def test_one_odd_word_far_into_a_file_is_read_rightly(read, encoding, text):
    content = delimited([HEADER, *PLAIN, ("Long " * 50_000, 0), (text, 1)])
    assert read(content.encode(encoding)).texts[-1] == text


def test_a_byte_order_mark_outranks_the_key(read):
    assert pairs_of(read(CSV.encode("utf-16"), encoding="cp1252")) == ROWS


def test_bytes_that_the_named_encoding_lacks_are_refused(read):
    with pytest.raises(ProbesweepError, match="line 63: this is not valid utf-8"):
        read(CSV.encode() + b"Caf\xe9,1\n", encoding="utf-8")


COLA = [("src", label, "" if label else "*", text) for text, label in PLAIN]


@pytest.mark.parametrize(
    ("rows", "keys"),
    [
        (COLA, {"text": 4, "label": 2}),
        (PLAIN, {"label": 2}),
        ([(text, ["no", "yes"][label]) for text, label in PLAIN], {"text": 1, "label": 2}),
        ([(number, label + 2, text) for number, (text, label) in enumerate(PLAIN)], {"text": 3, "label": 2}),
        ([("My data",), *COLA], {"text": 4, "label": 2}),
        ([("source", "ok", "mark", "words"), *COLA], {"text": 4, "label": 2}),
        ([("a", "b"), *((text, "xy"[label]) for text, label in PLAIN)], {"text": 1, "label": 2, "header": True}),
        ([("", 0, 1, 2), *((number, "x", *row) for number, row in enumerate(PLAIN))], {"text": 1, "label": 2}),
        ([("text", 1, 2), *((text, 0, label) for text, label in PLAIN)], {"label": 2}),
    ],
)
def test_columns_by_number_lose_no_row_and_gain_none(read, rows, keys):
    assert pairs_of(read(unquoted(rows), **keys)) == PLAIN


def test_a_first_row_that_could_be_a_header_needs_the_key(read):
    with pytest.raises(ProbesweepError, match=r"line 1: 'b' could be a column's name or a label\. Set `header`"):
        read(unquoted([("a", "b"), *((text, "xy"[label]) for text, label in PLAIN)]), text=1, label=2)


def test_a_first_row_without_a_label_is_not_lost_silently(read):
    assert "line 1: this row is taken as the header" in read(unquoted([("A", "n/a"), *PLAIN]), label=2).warnings[0]


def test_a_file_for_each_split_is_one_file_with_a_split_column(read, tmp_path):
    (tmp_path / "a.csv").write_text(delimited([HEADER, *PLAIN[:40]]))
    (tmp_path / "b.jsonl").write_text(json_lines({"label": label, "text": text} for text, label in PLAIN[40:]))
    spec = FileTask(name="task", file={"test": "b.jsonl", "train": "a.csv"})
    paths = {split: tmp_path / name for split, name in spec.files.items()}
    joined = [(*row, "train" if number < 40 else "test") for number, row in enumerate(PLAIN)]
    assert read_task_file(spec, paths) == read(delimited([(*HEADER, "part"), *joined]), split="part")
    (tmp_path / "b.jsonl").write_text(json_lines([{"label": 1, "text": "A"}, {"label": 0, "text": ""}] * 9))
    with pytest.raises(ProbesweepError, match=r"b\.jsonl, line 2: the column 'text' is empty"):
        read_task_file(spec, paths)


def test_utf8_read_as_a_code_page_is_noticed(read):
    assert "looks like UTF-8" in read(CSV, encoding="cp1252").warnings[0]


def test_an_unusual_delimiter_can_be_named(read):
    assert pairs_of(read(delimited([HEADER, *ROWS], "~"), delimiter="~")) == ROWS


def test_the_sheet_is_named_or_obvious(read):
    assert pairs_of(read(workbook(A=[HEADER, *PLAIN], B=[HEADER, *ROWS]), sheet="b")) == ROWS
    rows = read(workbook(Notes=[["Collected in May"]], Data=[HEADER, *ROWS]))
    assert pairs_of(rows) == ROWS
    assert "only 'Data'" in rows.warnings[0]


def test_a_formula_gives_its_saved_result(read):
    content = workbook(A=[HEADER, ("First", "=2-1"), *PLAIN])
    assert read(edited_sheet(content, rb"</f><v ?/>|</f><v></v>", b"</f><v>1</v>")).labels[:2] == [1, 0]


def test_a_text_that_a_spreadsheet_made_a_number_is_reported(read):
    rows = read(workbook(A=[HEADER, (7, 1), *PLAIN]))
    assert "sheet 'A', row 2: the text '7' is stored as a number" in rows.warnings[0]


BROKEN = {
    "empty.csv": ("\n\n", "it is empty"),
    "one-column.csv": ("text\nHello\n", "one column only.*`delimiter`"),
    "two-delimiters.csv": ("a,b;c\n", "no clear separator.*`delimiter`"),
    "no-header.csv": (delimited(PLAIN), "If the file has no header, give the columns' numbers"),
    "pointer.csv": ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    "cut.csv.gz": (gzip.compress(CSV.encode())[:-20], "cannot open it"),
    "two.zip": (zipped(a=CSV, b=CSV), "the archive holds 'a', 'b'"),
    "picture.png": (b"\x89PNG\r\n\x1a\n" + bytes(range(99)), "neither text"),
    "open-quote.csv": (CSV + '"Oops,1\nNext,0\n', "line 63: a cell opens with a quote"),
    "merged.csv": (CSV + '"Oops,1\nNext",0\n', "line 63: .* look like rows"),
    "slip.tsv": (delimited([HEADER, ('A "b"', 1), *PLAIN], "\t") + '"Oops\t1\n', "line 63: a cell opens"),
    "bare-comma.csv": (CSV + "Well, hello,1\n", "line 63: it has 3 cells for 2 columns"),
    "shifted.csv": ("label,text,note\n" + "0,a,\n" * 60 + "1,Well, hello,\n", "line 62: it has 4 cells"),
    "zero.csv": (CSV * 9 + "a\0,1\n", "line 559: this is not text"),
    "old.xls": (b"\xd0\xcf\x11\xe0", "workbook cannot be read"),
    "cut.jsonl": (json_lines(RECORDS) + '{"text": ', "line 61: this is not valid JSON"),
    "scalar.jsonl": (json_lines([*RECORDS, 5]), "line 61: this is not an object"),
    "twice.jsonl": (json_lines(RECORDS) + '{"text":"a","label":0,"label":1}', "line 61: .* given twice"),
    "surrogate.jsonl": (json_lines(RECORDS) + '{"text":"\\ud83d","label":0}', "line 61: .* half of a char"),
    "nested.json": (json.dumps([*RECORDS, {"text": ["a"], "label": 1}]), "record 61: .* holds a list"),
    "deep.json": ("[" * 100_000, "not valid JSON"),
    "splits.json": (
        json.dumps({"train": RECORDS, "test": RECORDS}),
        "several lists of rows: 'train', 'test'",
    ),
    "ragged.json": (json.dumps({**COLUMNS, "label": LABELS[1:]}), "record 60: the column 'label' is empty"),
    "nan.parquet": (parquet({**COLUMNS, "label": [*LABELS[1:], float("nan")]}), "row 60: .*'label' is empty"),
    "cut.parquet": (parquet(COLUMNS)[:-9], "cannot be read"),
    "cut.xlsx": (workbook(A=[HEADER])[:-99], "cannot open it"),
    "sheets.xlsx": (workbook(A=[HEADER, *ROWS], B=[HEADER, *ROWS]), "'A', 'B'. Set `sheet`"),
    "formulas.xlsx": (workbook(A=[HEADER, *ROWS, ("=A2", 1)]), "row 62: .* formula without a result"),
    "error.xlsx": (workbook(A=[HEADER, ("#NAME?", 1), *ROWS]), "row 2: .* formula without a result"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_gets_the_place_and_the_cause(read, name):
    content, message = BROKEN[name]
    with pytest.raises(ProbesweepError, match=f"{name}.*{message}"):
        read(content, name)


@pytest.mark.parametrize(("name", "message"), [("absent.csv", "cannot open it"), (".", "not a file")])
def test_a_wrong_path_gets_a_message(tmp_path, name, message):
    with pytest.raises(ProbesweepError, match=message):
        read_task_file(FileTask(name="task", file=name), tmp_path / name)


@pytest.mark.parametrize("name", ["clean.csv", "lines.jsonl", "records.json", "truths.parquet", "title.xlsx"])
@pytest.mark.parametrize("limit", ["rows", "cells", "bytes"])
def test_limits_hold_in_every_format(read, monkeypatch, name, limit):
    monkeypatch.setitem(LIMITS, limit, 59)
    with pytest.raises(ProbesweepError, match=f"more than 59 {limit}"):
        read(FORMS[name], name)


def test_the_size_limit_holds_after_unpacking(read, monkeypatch):
    monkeypatch.setitem(LIMITS, "bytes", 50_000)
    rows = [HEADER, *((text + "a" * 2_000, label) for text, label in PLAIN)]
    repeated = parquet({**COLUMNS, "text": ["a" * 2_000] * 60})
    for content in (workbook(A=rows), repeated, gzip.compress(delimited(rows).encode()), zipped(a=delimited(rows))):
        assert len(content) < 50_000
        with pytest.raises(ProbesweepError, match="more than 50,000 bytes"):
            read(content)


def test_readers_import_no_more_than_the_format_needs(tmp_path):
    stamps = pa.array([0] * 60, pa.timestamp("ns", "UTC"))
    (tmp_path / "a.csv").write_bytes(CSV.encode())
    (tmp_path / "a.xlsx").write_bytes(FORMS["title.xlsx"])
    (tmp_path / "a.parquet").write_bytes(parquet({**COLUMNS, "when": stamps, "vector": [[0.5]] * 60}))
    script = """
import pathlib, sys
import probesweep.tasks.asap
from probesweep.study.task_specs import FileTask
from probesweep.tasks.files import read_task_file
for name in ("a.csv", "a.xlsx", "a.parquet"):
    read_task_file(FileTask(name="a", file=name), pathlib.Path(name))
    print(*(module for module in ("python_calamine", "pyarrow", "pandas", "torch") if module in sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["", "python_calamine", "python_calamine pyarrow"], done.stderr


def test_the_real_humor_file_matches_the_standard_reader(real_data):
    path = real_data / "humor/dev.csv"
    with path.open(newline="", encoding="utf-8") as stream:
        expected = [(row["text"].strip(), int(row["humor"] == "True")) for row in csv.DictReader(stream)]
    found = pairs_of(read_task_file(FileTask(name="humor", file=path.name), path))
    # Row numbers only, so that a failure prints none of the jokes.
    assert [index for index, (a, b) in enumerate(zip(found, expected, strict=True)) if a != b] == []
