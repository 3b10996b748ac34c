import json

import pandas as pd
import pytest

from probesweep import ProbesweepError, load_task

pytestmark = pytest.mark.filterwarnings("ignore:Task")
VALUES = [round((n * 37 % 61 - 30) / 8, 3) for n in range(60)]
TABLE = pd.DataFrame({"label": "x", "height": VALUES, "text": [f"text number {n}" for n in range(60)]})
WRITERS = {
    "a.csv": lambda table, path: table.to_csv(path, index=False),
    "semicolons.csv": lambda table, path: table.to_csv(path, index=False, sep=";", decimal=","),
    "exponents.tsv": lambda table, path: table.to_csv(path, index=False, sep="\t", float_format="%.4E"),
    "a.jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "a.parquet": lambda table, path: table.to_parquet(path),
    "a.xlsx": lambda table, path: table.to_excel(path, index=False),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_numbers(name, tmp_path):
    WRITERS[name](TABLE, tmp_path / name)
    task = load_task({"file": tmp_path / name, "value": "height"})
    assert (task["labels"], task["values"], task["texts"]) == (VALUES, True, list(TABLE["text"]))


def test_words_can_have_values(tmp_path):
    sentences = [{"tokens": [f"a{n}", f"b{n}"], "ms": VALUES[2 * n : 2 * n + 2]} for n in range(30)]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, sentences)))
    task = load_task({"file": tmp_path / "a.jsonl", "value": "ms"})
    assert (task["labels"], task["groups"][:4]) == (VALUES, [0, 0, 1, 1])


def read(tmp_path, heights, **keys):
    TABLE.assign(height=heights, part=["train"] * 40 + ["test"] * 20).to_csv(tmp_path / "a.csv", index=False)
    return load_task({"file": tmp_path / "a.csv", "value": "height", **keys})


@pytest.mark.parametrize("wrong", ["tall", "NA", "nan", "inf", "1e999", "3 m", "12%", "1,200,000"])
def test_a_value_that_is_no_number_is_named_with_its_line_and_can_be_left_out(wrong, tmp_path):
    heights = [*VALUES[:7], wrong, *VALUES[8:]]
    with pytest.raises(ProbesweepError, match=rf"line 9: `value` needs numbers, and '{wrong}' is not one"):
        read(tmp_path, heights)
    assert read(tmp_path, heights, unlabelled=wrong)["labels"] == VALUES[:7] + VALUES[8:]


@pytest.mark.parametrize(
    ("heights", "keys", "message"),
    [
        (["2", "2.0"] * 30, {}, "every row has the value 2,"),
        (VALUES[:40] + [1] * 20, {"split": "part"}, "every test row has the value 1,"),
        ([*range(900, 959), "1,200"], {}, "either decimals or a thousands separator"),
        (VALUES, {"value": "weight"}, "no column 'weight'.* Set `value`"),
        (VALUES, {"label": "label"}, "a regression, which has no `label`"),
        (VALUES, {"bins": 3}, "a regression, which has no `bins`"),
    ],
)
def test_other_faults(heights, keys, message, tmp_path):
    with pytest.raises(ProbesweepError, match=message):
        read(tmp_path, heights, **keys)
