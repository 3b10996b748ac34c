"""One set of rows, written in each layout with its comments, line ends and column order varied, is read back."""

import csv
import io
import json
import random
from itertools import product

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from probesweep.errors import ProbesweepError
from probesweep.schedule.estimate import describe
from probesweep.study.task_specs import FileTask
from probesweep.tasks.files import read_task_file

LINE_ENDS = ["\n", "\r\n", "\r"]
WORDS = ["cat", "Straße", "किताबें", "猫", "ướng", "#tag", "can't", "3.5", "كتاب"]
COMMENTS = [
    "",
    "# sent_id = {}",
    "# id {}\tdomain=en",
    "#\tletter-{}\t[2001]",
    "# sentence{}",
    "#doc{}\tnews",
    "#begin document",
    "# one\n# and {} more lines",
]
SCHEMES = {"BIO": "BBII", "BIOES": "SBIE", "BILOU": "UBIL", "BMES": "SBME"}  # alone, first, middle, last


@pytest.fixture
def read(tmp_path):
    def read(name, content, **keys):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_task_file(FileTask(name="task", file=name, **keys), tmp_path / name)

    return read


def spans_and_labels(rows):
    return [
        (rows.examples.span_text(rows.example_of(row)), rows.classes[label]) for row, label in enumerate(rows.labels)
    ]


def phrases(seed):
    """Sentences of three phrases, each with its words and its type."""
    rng = random.Random(seed)
    return [
        [([f"{rng.choice(WORDS)}{n}" for _ in range(rng.randint(1, 3))], rng.choice("XYZ")) for _ in range(3)]
        for n in range(30)
    ]


def tagged(sentence, scheme):
    alone, first, middle, last = SCHEMES[scheme]
    for words, kind in sentence:
        prefixes = [alone] if len(words) == 1 else [first, *middle * (len(words) - 2), last]
        yield from ((word, f"{prefix}-{kind}") for word, prefix in zip(words, prefixes, strict=True))


@pytest.mark.parametrize(("scheme", "comment"), list(product(SCHEMES, COMMENTS)))
def test_token_lines(scheme, comment, read):
    sentences = phrases(scheme + comment)
    expected = [(" ".join(words), kind) for sentence in sentences for words, kind in sentence]
    for line_end, separator, order in product(LINE_ENDS, " \t", ["wt", "tw", "nwxt"]):
        lines = []
        for number, sentence in enumerate(sentences):
            lines += comment.format(number).splitlines()
            for place, (word, tag) in enumerate(tagged(sentence, scheme), 1):
                cells = {"w": word, "t": tag, "n": str(place), "x": "_"}
                lines.append(separator.join(cells[column] for column in order))
            lines.append("")
        rows = read("a.conll", line_end.join(lines), text=order.index("w") + 1, label=order.index("t") + 1)
        assert spans_and_labels(rows) == expected, (line_end, separator, order)


@pytest.mark.parametrize("line_end", LINE_ENDS)
@pytest.mark.parametrize(
    "columns",
    [
        "ID FORM LEMMA UPOS XPOS FEATS HEAD DEPREL DEPS MISC",
        "ID FORM UPOS",
        "ID UPOS FORM MISC",
        "ID FORM HEAD NE UPOS",
    ],
)
def test_treebanks_with_their_own_columns(columns, line_end, read):
    lines = [f"# global.columns = {columns}"]
    expected = []
    for number, sentence in enumerate(phrases(columns)):
        lines.append(f"# sent_id = {number}")
        words = [(word, kind) for phrase, kind in sentence for word in phrase]
        for place, (word, kind) in enumerate(words, 1):
            cells = {"ID": str(place), "FORM": word, "UPOS": kind, "HEAD": str(place - 1), "NE": kind.lower()}
            lines.append("\t".join(cells.get(column, "_") for column in columns.split()))
        lines.append("")
        expected += words
    assert spans_and_labels(read("a.txt", line_end.join(lines), label="upos")) == expected
    if "NE" in columns:
        assert [label for _, label in spans_and_labels(read("a.txt", "\n".join(lines), label="ne"))] == [
            kind.lower() for _, kind in expected
        ]


def span_records(line_end):
    """Each text has a line break before its span, and the offsets count the characters as they are written."""
    rng = random.Random(0)
    for number in range(60):
        word = rng.choice(WORDS) + "x"
        before = f'Row {number}, "said" she{line_end}# and '
        yield {
            "text": f"{before}{word} ends",
            "from": len(before),
            "to": len(before) + len(word),
            "word": word,
            "y": "ab"[number % 2],
        }


def as_table(records, layout, line_end, comments):
    if layout == "jsonl":
        return line_end.join(map(json.dumps, records))
    if layout == "parquet":
        pq.write_table(pa.Table.from_pylist(records), stream := io.BytesIO())
        return stream.getvalue()
    stream = io.StringIO(newline="")
    writer = csv.writer(
        stream, delimiter={"csv": ",", "tsv": "\t"}[layout], lineterminator=line_end, quoting=csv.QUOTE_ALL
    )
    for number, cells in enumerate([records[0].keys(), *(record.values() for record in records)]):
        if comments and number % 7 == 0:
            stream.write(f"# checked, it's row {number}{line_end}")
        writer.writerow(cells)
    return stream.getvalue()


@pytest.mark.parametrize("line_end", LINE_ENDS)
@pytest.mark.parametrize("layout", ["csv", "tsv", "jsonl", "parquet"])
def test_tables_with_spans(layout, line_end, read):
    records = list(span_records(line_end))
    expected = [(record["word"], record["y"]) for record in records]
    for seed, comments in product(range(3), (False, True) if "sv" in layout else (False,)):
        order = random.Random(seed).sample(list(records[0]), 5)
        content = as_table([{key: record[key] for key in order} for record in records], layout, line_end, comments)
        for keys in ({"span": ["from", "to"], "span_unit": "characters"}, {"target": "word"}):
            rows = read(f"a.{layout}", content, text="text", label="y", comments=comments or None, **keys)
            assert spans_and_labels(rows) == expected
            assert not [warning for warning in rows.warnings if "duplicate" not in warning]


def test_offsets_that_count_from_one_are_reported(read):
    records = [record | {"from": record["from"] + 1, "to": record["to"] + 1} for record in span_records("\n")]
    keys = {"text": "text", "label": "y", "span": ["from", "to"], "span_unit": "characters"}
    rows = read("a.csv", as_table(records, "csv", "\n", False), **keys)
    assert any("inside a word" in warning and "from 0" in warning for warning in rows.warnings)


def test_a_target_does_not_end_at_a_vowel_sign(read):
    lines = [f"{number} किताबें और किताब,किताब,{number % 2}" for number in range(60)]
    rows = read("a.csv", "\n".join(["text,word,y", *lines]), text="text", target="word", label="y")
    assert {len(text) - end for text, (_, _, end) in zip(rows.texts, rows.spans, strict=True)} == {0}


def test_a_clitic_is_found_after_its_verbs_stem(read):
    word = "\t_\t{}\t_\t_\t0\t_\t_\t_\n"
    sentence = "1-2\tcolócalo" + word.format("_") + "1\tcoloca" + word.format("VERB") + "2\tlo" + word.format("PRON")
    rows = read("a.conllu", "".join(f"{sentence}3\t{n}{word.format('NUM')}\n" for n in range(30)), label="upos")
    assert rows.spans[rows.example_of(1)] == (0, 6, 8)


SOME_MARKS = "".join(("# source\n" if n % 9 == 0 else "") + f"cat{n} N\nsees V\n\n" for n in range(30))
AMBIGUOUS = {
    "a.conll": (SOME_MARKS, "`comments`", {"comments": True}),
    "a.csv": (
        "text,label\n" + "".join(f"cat {n},{n % 2}\n# note\n" for n in range(60)),
        "`comments: true`",
        {"comments": True},
    ),
    "c.csv": (
        "text,label\n" + "".join(f"cat {n},{n % 2}\n# batch {n}, checked\n" for n in range(60)),
        "`comments: true`",
        {"comments": True},
    ),
    "b.csv": (
        "text,label\n" + "".join(f"\"['a', '{n}']\",{n % 2}\n" for n in range(60)),
        "`format: table`",
        {"format": "table"},
    ),
}


@pytest.mark.parametrize("name", AMBIGUOUS)
def test_an_ambiguous_file_is_refused_with_the_key_that_settles_it(name, read):
    content, key, settled = AMBIGUOUS[name]
    with pytest.raises(ProbesweepError, match=key):
        read(name, content)
    assert len(read(name, content, **settled).labels) == 60


@pytest.mark.parametrize("comments", [None, True])
def test_hashtags_at_a_sentences_edges_are_tokens_beside_comments(comments, read):
    content = "".join(f"# id {n} a\n#cat{n} N\nsees V\ndogs N\n#now V\n#end of it\n\n" for n in range(30))
    assert read("a.conll", content, comments=comments).texts == [f"#cat{n} sees dogs #now" for n in range(30)]


def test_printed_lists_are_refused_as_minimal_pairs_too(read):
    content = "good,bad\n" + "".join(f"\"('a', '{n}')\",\"('{n}', 'a')\"\n" for n in range(30))
    with pytest.raises(ProbesweepError, match="printed list"):
        read("a.csv", content, good="good", bad="bad")


def test_plan_shows_rows_as_they_were_read(project):
    records = list(span_records("\n"))
    (project.folder / "spans.jsonl").write_text(as_table(records, "jsonl", "\n", False))
    project.study["tasks"] = [{"name": "spans", "file": "spans.jsonl", "text": "text", "label": "y", "target": "word"}]
    project.save()
    shown = describe(project.plan())
    assert "Task spans: 60 rows in 60 groups, with 2 classes" in shown
    for record in (records[0], records[-1]):
        assert f"she\\n# and [[{record['word']}]] ends".replace("'", "\\'") in shown
