"""Rows on words, entities, arcs and spans lie on the right characters."""

import json
import unicodedata
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from probesweep.errors import ProbesweepError
from probesweep.study.task_specs import FileTask
from probesweep.tasks.files import read_task_file


@pytest.fixture
def read(tmp_path):
    def read(name, content, **keys):
        if content is not None:
            text = content if isinstance(content, str) else "".join(json.dumps(record) + "\n" for record in content)
            (tmp_path / name).write_bytes(text.encode())
        return read_task_file(FileTask(name="task", file=name, **keys), tmp_path / name)

    return read


def spelt(rows):
    """For each row, the characters that its vectors cover, and its class."""
    words = [rows.examples.span_text(index) for index in range(len(rows.spans))]
    picks = rows.picks or [[index] for index in range(len(words))]
    return [(*(words[n] for n in pick), rows.classes[label]) for pick, label in zip(picks, rows.labels, strict=True)]


def tree(text, *lines):
    """Each line has id, form, upos, feats, head and deprel, and perhaps misc."""
    cells = [[*line.split("|"), "_"] for line in lines]
    rows = [
        "\t".join([n, form, "_", upos, "_", feats, head, rel, "_", misc])
        for n, form, upos, feats, head, rel, misc, *_ in cells
    ]
    return "\n".join([*([f"# text = {text}"] if text else []), *rows, "", ""])


GERMAN = tree(
    "Zum  Café 😀, im Ernst",
    "1-2|Zum|_|_|_|_",
    "1|zu|ADP|_|3|case",
    "2|dem|DET|Case=Dat|3|det",
    "3|Café|NOUN|Case=Dat|0|root",
    "3.1|geht|VERB|_|_|_",
    "4|😀|SYM|_|3|discourse",
    "5|,|PUNCT|_|3|punct",
    "6-7|im|_|_|_|_",
    "6|in|ADP|_|8|case",
    "7|dem|DET|Case=Dat|8|det",
    "8|Ernst|NOUN|Case=Dat|3|nmod:poss",
)
FILLER = "".join(tree(f"Er sah{n}", "1|Er|PRON|Case=Nom|2|nsubj", f"2|sah{n}|VERB|_|0|root") for n in range(50))


def test_a_word_has_its_own_characters_or_its_whole_tokens(read):
    rows = read("de.conllu", GERMAN + FILLER, label="upos")
    words = ["Zu", "Zum", "Café", "😀", ",", "im", "im", "Ernst", "Er"]
    tags = ["ADP", "DET", "NOUN", "SYM", "PUNCT", "ADP", "DET", "NOUN", "PRON"]
    assert spelt(rows)[:9] == list(zip(words, tags, strict=True))
    assert (rows.texts[0], rows.groups[:11], rows.warnings) == ("Zum  Café 😀, im Ernst", [0] * 8 + [1, 1, 2], [])


def test_arcs_and_features_pick_from_the_same_examples(read):
    tags, arcs, cases = (read("de.txt", GERMAN + FILLER, label=label) for label in ("upos", "deprel", "Case"))
    assert tags.examples == arcs.examples == cases.examples
    assert spelt(arcs)[5:8] == [("Ernst", "im", "det"), ("Café", "Ernst", "nmod:poss"), ("sah0", "Er", "nsubj")]
    assert len(arcs.labels) == 7 + 50
    assert spelt(cases)[:5] == [("Zum", "Dat"), ("Café", "Dat"), ("im", "Dat"), ("Ernst", "Dat"), ("Er", "Nom")]


@pytest.mark.parametrize(("text", "warnings"), [("", 0), ("Something else", 1)])
def test_a_sentence_without_its_text_is_made_from_its_tokens(read, text, warnings):
    odd = tree(text, "1|猫|NOUN|_|2|nsubj|SpaceAfter=No", "2|寝る|VERB|_|0|root", "3|10 000|NUM|_|2|obl")
    rows = read("a.conllu", FILLER + odd, label="upos")
    assert (rows.texts[-1], spelt(rows)[-2:]) == ("猫寝る 10 000", [("寝る", "VERB"), ("10 000", "NUM")])
    assert ["line 201: `# text` does not match" in warning for warning in rows.warnings] == [True] * warnings


@pytest.mark.parametrize(
    ("extra", "keys", "message"),
    [
        ("", {}, "`label` must be upos, xpos, deprel or a feature"),
        ("", {"label": "Cases"}, "Did you mean 'Case'"),
        ("", {"label": "upos", "bins": 2}, "`bins` has no meaning"),
        ("1\tEr\tPRON\n", {"label": "upos"}, "line 201: .* 10 fields"),
        ("1 Er PRON\n", {"label": "upos"}, "line 201: this sentence is not valid CoNLL-U"),
        (tree("", "1|Er|X|_|5|dep"), {"label": "upos"}, "line 201: .* each head must be one of them"),
        (tree("", "1|Er|X|_|0|root")[:-1] * 2, {"label": "upos"}, "line 201: .* must count from 1"),
    ],
)
def test_a_treebank_that_cannot_give_the_task_says_why(read, extra, keys, message):
    with pytest.raises(ProbesweepError, match=f"a.conllu.*{message}"):
        read("a.conllu", FILLER + extra, **keys)


def test_every_word_of_ewt_lies_on_its_own_form(real_data):
    path = real_data / "ud/en_ewt-ud-dev.conllu"
    lines = [line.split("\t") for line in path.read_text(encoding="utf-8").split("\n")]
    expected = [(cells[1], cells[3]) for cells in lines if cells[0].isdecimal()]
    assert spelt(read_task_file(FileTask(name="pos", file=path.name, label="upos"), path)) == expected


TOKENS = ['"', "New", "York", "Times", "#", "Zoë", "Ann", ","]
TAGS = ["O", "B-ORG", "I-ORG", "I-ORG", "O", "B-PER", "B-PER", "O"]
ENTITIES = [("New York Times", "ORG"), ("Zoë", "PER"), ("Ann", "PER")] * 20
SENTENCES = [([*TOKENS, f"{n}a", f"{n}b"], [*TAGS, "O", "O"]) for n in range(20)]


def token_lines(separator="\t", gap="\n", sentences=SENTENCES):
    return "".join(
        "".join(f"{token}{separator}{tag}\n" for token, tag in zip(*sentence, strict=True)) + gap
        for sentence in sentences
    )


TOKEN_FILES = {
    "train.conll": (token_lines(), {"label": 2}),
    "tab-between.conll": (token_lines(gap="\t\n"), {}),
    "windows.bio": (token_lines(" ").replace("\n", "\r\n"), {}),
    "eng.train": ("-DOCSTART- -X- O\n\n" + token_lines(" NN "), {"label": 3}),
    "comments.iob2": (token_lines(gap="\n# sent_id = 7\n"), {}),
    "header.tsv": ("word\ttag\n" + token_lines(), {}),
    "named.txt": ("form\tne\n" + token_lines(), {"text": "form", "label": "ne"}),
    "commas.csv": ("word,tag\n" + token_lines(",").replace('"', '""""').replace(",,", '",",'), {"format": "tokens"}),
    "lists.jsonl": ([{"id": 1, "tokens": tokens, "ner_tags": tags} for tokens, tags in SENTENCES], {}),
    "rows.jsonl": (
        [{"s": n, "word": w, "tag": t} for n, pair in enumerate(SENTENCES) for w, t in zip(*pair, strict=True)],
        {"format": "tokens", "group": "s"},
    ),
}


@pytest.mark.parametrize("name", TOKEN_FILES)
def test_every_form_of_tagged_tokens_gives_a_row_per_entity(read, name):
    rows = read(name, TOKEN_FILES[name][0], **TOKEN_FILES[name][1])
    assert spelt(rows) == ENTITIES
    assert (rows.texts[0], rows.groups[:4]) == ('" New York Times # Zoë Ann , 0a 0b', [0, 0, 0, 1])


def test_the_hubs_numbered_tags_get_their_names(read, tmp_path):
    names = sorted(set(TAGS))
    columns = {"tokens": [s[0] for s in SENTENCES], "ner_tags": [[names.index(t) for t in s[1]] for s in SENTENCES]}
    info = {"info": {"features": {"ner_tags": {"feature": {"names": names, "_type": "ClassLabel"}}}}}
    pq.write_table(pa.table(columns, metadata={"huggingface": json.dumps(info)}), tmp_path / "a.parquet")
    assert spelt(read("a.parquet", None)) == ENTITIES


@pytest.mark.parametrize(
    "tags",
    [
        "O I-ORG I-ORG I-ORG O I-PER B-PER O",
        "O B-ORG I-ORG E-ORG O S-PER S-PER O",
        "O B-ORG I-ORG L-ORG O U-PER U-PER O",
    ],
)
def test_other_schemes_give_the_same_entities(read, tags):
    assert spelt(read("a.conll", token_lines(sentences=[(TOKENS, tags.split())] * 20))) == ENTITIES


def test_plain_tags_give_a_row_per_token_and_an_empty_token_is_named(read):
    records = [{"tokens": ["a", "", f"b{n}", "##c"], "tags": ["D", "X", "N" if n else "once", -100]} for n in range(30)]
    rows = read("a.jsonl", records)
    assert spelt(rows)[:4] == [("a", "D"), ("b0", "once"), ("a", "D"), ("b1", "N")]
    assert "line 1: left out 30 empty tokens" in rows.warnings[0]


@pytest.mark.parametrize(
    ("last", "message"),
    [((["a"], ["O", "O"]), "two lists of the same length"), ((["a"], ["PER"]), "'PER' lack a prefix")],
)
def test_tags_that_do_not_fit_are_refused(read, last, message):
    with pytest.raises(ProbesweepError, match=f"line 21: .*{message}"):
        read("a.jsonl", [{"tokens": tokens, "tags": tags} for tokens, tags in [*SENTENCES, last]])


def test_a_first_tag_that_occurs_once_is_no_header(read):
    assert spelt(read("a.conll", "Oslo\tB-LOC\n" + token_lines())) == [("Oslo", "LOC"), *ENTITIES]


def test_word_numbers_are_not_taken_for_words(read):
    content = "".join(f"1\t{line}" if line.strip() else line for line in token_lines().splitlines(keepends=True))
    with pytest.raises(ProbesweepError, match="holds only numbers"):
        read("a.iob2", content, label=3)
    assert spelt(read("a.iob2", content, text=2, label=3)) == ENTITIES


def test_running_words_are_not_silently_read_as_texts(read):
    content = "word;tag\n" + token_lines(";", gap="").replace('"', "x")
    assert "set `format: tokens`" in read("a.csv", content).warnings[0]
    assert read("a.tsv", "word\ttag\n" + token_lines(), format="table", quotes="literal").spans is None


def table(*special, **filler):
    return [*special, *({"text": f"Word {n}", "label": n % 2, **filler} for n in range(50))]


@settings(derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck))
@given(words=st.lists(st.sampled_from(["a", "e\u0301t", "😀", "猫", "x\r\ny"]), min_size=2, max_size=5), data=st.data())
def test_spans_survive_the_tidying_of_their_text(read, words, data):
    index = data.draw(st.integers(0, len(words) - 1))
    before = " \t" + "".join(word + "  " for word in words[:index])
    text = before + "  ".join(words[index:]) + " "
    expected = unicodedata.normalize("NFC", words[index]).replace("\r", "")
    by_characters = {"text": text, "label": 1, "at": [len(before) - 1, len(before) + len(words[index])]}
    first = len(before.split())
    by_words = {"text": text, "label": 1, "at": str(list(range(first, first + len(expected.split()))))}
    for record, unit, at in ((by_characters, "characters", [0, 4]), (by_words, "words", [0])):
        assert spelt(read("a.jsonl", table(record, at=at), span="at", span_unit=unit))[0] == (expected, "1")


def test_words_between_those_that_a_span_lists_are_no_part_of_it(read):
    special = [{"text": "a b c d e", "label": 1, "at": at} for at in ([4, 0, 1], [0, 1, 2, 3, 4], [0, 2, 4])]
    rows = read("a.jsonl", table(*special, at=[0]), span="at", span_unit="words")
    assert [row[0] for row in spelt(rows)[:4]] == ["a b e", "a b c d e", "a c e", "Word"]
    assert "line 1: the words that `span` lists are not adjacent in 2 rows" in rows.warnings[0]
    assert rows.examples.digest() != replace(rows, gaps=None).examples.digest()


@pytest.mark.parametrize(("unit", "start", "end"), [("characters", 2, 5), ("words", 1, 3)])
def test_a_span_may_have_two_columns(read, unit, start, end):
    records = table({"text": "a b c d", "label": 1, "from": start, "to": float(end)}, **{"from": 0, "to": 1})
    assert spelt(read("a.jsonl", records, span=["from", "to"], span_unit=unit))[0] == ("b c", "1")


@pytest.mark.parametrize(
    ("unit", "empty", "outside"),
    [("words", [[], ""], [[2], [-1]]), ("characters", [[1, 2], [3, 3]], [[2, 4], [-1, 1]])],
)
def test_empty_spans_and_those_outside_their_text_are_counted_and_named(read, unit, empty, outside):
    special = [{"text": "a b", "label": 1, "at": at} for at in [*empty, *outside]]
    rows = read("a.jsonl", table(*special, at=[0, 1]), span="at", span_unit=unit)
    assert (len(rows.labels), "a b" in rows.texts) == (50, False)
    assert "line 1: left out 2 rows whose span is empty: this one, line 2." in rows.warnings[0]
    assert "line 3: left out 2 rows whose span lies outside the text: this one, line 4." in rows.warnings[1]


@pytest.mark.parametrize("written", ["3-5", "[1.5]", "first", [[0, 1], [2, 3]]])
def test_what_is_no_span_is_refused(read, written):
    with pytest.raises(ProbesweepError, match=r"line 1: .* is not a span"):
        read("a.jsonl", table({"text": "a b", "label": 1, "at": written}, at=[0]), span="at", span_unit="words")


DAMAGEABLE = {
    "a.conllu": (GERMAN + FILLER, {"label": "deprel"}),
    "a.conll": (token_lines(), {}),
    "a.jsonl": ("".join(json.dumps({"tokens": tokens, "tags": tags}) + "\n" for tokens, tags in SENTENCES), {}),
    "a.csv": (
        "text,label,at\n" + "".join(f"A b {n},{n % 2},0 1\n" for n in range(60)),
        {"span": 3, "span_unit": "words"},
    ),
}


@settings(derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck))
@given(
    name=st.sampled_from(sorted(DAMAGEABLE)), start=st.integers(0, 450), junk=st.text('\t\n -._#019"[],', max_size=3)
)
def test_a_damaged_file_gives_sound_spans_or_a_message_that_names_it(read, name, start, junk):
    content, keys = DAMAGEABLE[name]
    try:
        rows = read(name, content[:start] + junk + content[start + 2 :], **keys)
        outcome = all(0 <= start < end <= len(rows.texts[text]) for text, start, end in rows.spans or ())
    except ProbesweepError as error:
        outcome = name in str(error)
    assert outcome


def test_a_target_is_a_whole_word_and_rows_on_one_sentence_are_a_group(read):
    cases = [
        ("Banks bank on the riverbank", "on"),
        ("我喜欢猫咪", "猫"),
        ("Banks bank on the riverbank", "bank"),
        ("The Bank, again", "bank"),
        ("bank upon bank", "bank"),
        ("A banker", "bank"),
    ]
    records = [{"text": text, "w": word, "label": f"sense {n}"} for n, (text, word) in enumerate(cases)]
    rows = read("a.jsonl", table(*records, w="word"), target="w")
    assert [row[0] for row in spelt(rows)[:5]] == ["on", "猫", "bank", "Bank", "Word"]
    assert (rows.spans[:3], rows.groups[:4]) == ([(0, 6, 10), (0, 11, 13), (1, 3, 4)], [0, 1, 0, 2])
    assert "line 5: left out 1 row whose target occurs more than once" in rows.warnings[0]
    assert "line 6: left out 1 row whose target is not a word of the text" in rows.warnings[1]
