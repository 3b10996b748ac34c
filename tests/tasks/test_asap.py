"""ASAP-SAS, with either convention for quotes."""

import csv
import os
from unittest import mock

import pytest

from probesweep.errors import ProbesweepError
from probesweep.tasks import asap
from probesweep.tasks.asap import read_asap

HEADER = ["Id", "EssaySet", "Score1", "Score2", "EssayText"]
QUOTING = [
    '"Opens only',
    "plain",
    'closes only"',
    '"Wholly quoted."',
    '"Pandas" eat',
    'an ""odd"" one',
    'a "b"',
]
ANSWERS = QUOTING + [f"Answer {number}." for number in range(53)]
SCORES = [2, 0, 1] * 20


def write(path, rows, standard=True):
    with path.open("w", newline="", encoding="utf-8") as stream:
        if standard:
            csv.writer(stream, delimiter="\t").writerows(rows)
        else:
            stream.writelines("\t".join(map(str, row)) + "\r\n" for row in rows)
    return path


def table(answers=ANSWERS):
    third = [[n, 3, SCORES[n], 0, answers[n]] for n in range(60)]
    tenth = [[100 + n, 10, n % 2, 0, f"Other {n // 2}."] for n in range(60)]
    return [HEADER, *third, *tenth]


@pytest.mark.parametrize("standard", [True, False])
@pytest.mark.parametrize("answers", [ANSWERS, QUOTING[:3] + [f"Reply {n}." for n in range(57)]])
def test_both_conventions_give_the_answers_as_written(tmp_path, standard, answers):
    rows = read_asap(write(tmp_path / "train.tsv", table(answers), standard), 3)
    assert (rows.texts, rows.labels, rows.classes, rows.ordered) == (answers, SCORES, ["0", "1", "2"], True)


def test_a_missing_set_lists_those_found(tmp_path):
    with pytest.raises(ProbesweepError, match=r"train\.tsv: it has no essay set 4\. Sets found: 3, 10\."):
        read_asap(write(tmp_path / "train.tsv", table()), 4)


def test_the_unscored_file_is_refused(tmp_path):
    path = write(tmp_path / "public.tsv", [[*row[:2], row[4]] for row in table()])
    with pytest.raises(ProbesweepError, match=r"no column 'Score1'.*train_rel_2\.tsv"):
        read_asap(path, 3)


def test_a_missing_file_says_where_to_get_it(tmp_path):
    with pytest.raises(ProbesweepError, match=r"cannot open it.*Kaggle"):
        read_asap(tmp_path / "train.tsv", 3)


def test_the_file_is_parsed_once_until_it_changes(tmp_path):
    path = write(tmp_path / "train.tsv", table())
    with mock.patch.object(asap, "read_table", wraps=asap.read_table) as parse:
        assert "line 63: 30 duplicate" in read_asap(path, 10).warnings[0]
        assert read_asap(path, 3).warnings == []
        assert parse.call_count == 1
        modified = path.stat().st_mtime_ns
        write(path, table(ANSWERS[::-1]))
        os.utime(path, ns=(modified, modified + 10**9))
        assert read_asap(path, 3).texts == ANSWERS[::-1]


def test_the_real_sets_with_standard_and_bare_quotes(real_data, tmp_path):
    path = real_data / "asap/train_rel_2.tsv"
    with path.open(newline="", encoding="utf-8") as stream:
        bare = write(tmp_path / "bare.tsv", csv.reader(stream, delimiter="\t"), standard=False)
    counts = {3: [435, 1010, 363], 7: [932, 448, 419], 8: [549, 473, 777], 9: [434, 742, 622]}
    for essay_set, expected in counts.items():
        rows = read_asap(path, essay_set)
        assert list(rows.label_counts().values()) == expected
        assert read_asap(bare, essay_set).digest() == rows.digest()
    assert sum('"' in text for text in read_asap(path, 3).texts) == 341
