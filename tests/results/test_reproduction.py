from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from probesweep import assets, read_scores
from probesweep.cli import main

REFERENCE = assets.ROOT / "results/reference/scores.parquet"


@pytest.fixture
def compare(tmp_path, capsys):
    def compare(table, *flags, reference=REFERENCE):
        table.to_parquet(tmp_path / "rerun.parquet")
        code = main(["compare", str(reference), str(tmp_path / "rerun.parquet"), *flags])
        return code, "".join(capsys.readouterr())

    return compare


def scaled(factors):
    table = read_scores(REFERENCE)
    factors = np.where(table.probe == "paper", factors, 1)
    table[["compression", "compression_nats"]] *= factors[:, None]
    table["codelength"] /= factors
    return table


def noise(seed):
    return np.exp(np.random.RandomState(seed).normal(0, 0.02, len(read_scores(REFERENCE))))


def test_order_and_study_name_do_not_matter(compare):
    assert compare(read_scores(REFERENCE).assign(study="mine").iloc[::-1])[0] == 0


def test_strict_sees_the_last_bit(compare):
    table = read_scores(REFERENCE)
    table.loc[3, "codelength"] = np.nextafter(table.codelength[3], 0)
    code, output = compare(table)
    assert code == 1
    assert "codelength differs in 1 of" in output
    assert compare(table, "--cross-hardware")[0] == 0


@pytest.mark.parametrize("seed", range(3))
def test_cross_hardware_allows_noise_but_not_a_smaller_shift_that_all_share(seed, compare):
    assert compare(scaled(noise(seed)), "--cross-hardware")[0] == 0
    code, output = compare(scaled(noise(seed) * 1.01), "--cross-hardware")
    assert code == 1
    assert "share a shift in compression" in output


def test_a_real_rerun_on_another_processor_is_accepted_with_its_unstable_cells_named(compare):
    rerun = read_scores(Path(__file__).with_name("rerun-on-intel.parquet"))
    first = Path(__file__).with_name("run-on-amd.parquet")
    assert compare(rerun, reference=first)[0] == 1
    code, output = compare(rerun, "--cross-hardware", reference=first)
    assert (code, output.count("Unstable")) == (0, 3)
    assert "layer 6, task 'humor'" in output


@pytest.mark.parametrize(("cells", "factor", "code"), [(2, 1.3, 0), (2, 1.6, 1), (20, 1.3, 1)])
def test_cells_that_learn_may_stray_only_if_few_and_not_far(cells, factor, code, compare):
    table = read_scores(REFERENCE)
    factors = np.ones(len(table))
    factors[table.query("probe == 'paper' and compression > 3").index[:cells]] = [factor, 1 / factor] * (cells // 2)
    assert compare(scaled(factors), "--cross-hardware")[0] == code


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.iloc[1:], "1 cells are only in"),
        (lambda t: t.assign(compression=t.compression.mask(t.index == 2)), "compression differs in 1"),
        (lambda t: t.assign(compression=t.compression.mask(t.index == 2, 99.0)), "compression differs in 1"),
        (lambda t: t.assign(fingerprint="other"), "fingerprint differs"),
        (lambda t: t.iloc[:0], "no cells"),
        (lambda t: t.drop(columns="task"), "lacks the column 'task'"),
    ],
)
@pytest.mark.parametrize("flags", [[], ["--cross-hardware"]])
def test_what_neither_mode_accepts(change, message, flags, compare):
    code, output = compare(change(read_scores(REFERENCE)), *flags)
    assert code != 0
    assert message in output


def test_a_table_that_pandas_has_saved_again_is_the_same_table(tmp_path):
    reference = assets.ROOT / "results/reference/scores.parquet"
    pd.read_parquet(reference).to_parquet(tmp_path / "saved.parquet")
    assert main(["compare", str(reference), str(tmp_path / "saved.parquet")]) == 0
