"""How often one of two equal models is called the better, and how well a regression's intervals and findings hold."""

import numpy as np

from support.simulated import Population
from support.two_models import TwoModels

STUDIES = 200
ROWS = Population(rows=400, width=8)
UNEQUAL = Population("skewed", rows=400, width=8)
DESIGNS = {
    "logistic on minimal pairs": TwoModels("logistic", Population("pairs", rows=400, width=8)),
    "logistic, one layer each": TwoModels("logistic", ROWS, layers=(1, 1)),
    "ridge on 40 unequal groups": TwoModels("ridge", UNEQUAL, layers=(4, 1)),
    "cv-simple": TwoModels("cv-simple", ROWS),
    "regression": TwoModels("ridge", ROWS, regression=True),
    "regression, one layer each, width 128": TwoModels("ridge", Population(rows=400, width=128), True, layers=(1, 1)),
    "regression on 40 unequal groups": TwoModels("ridge", UNEQUAL, regression=True),
}


def run() -> None:
    for name, design in DESIGNS.items():
        equal = [design.study(seed, (2, 2)) for seed in range(STUDIES)]
        false = sum(contrast.verdict in ("better", "worse") for contrast, _ in equal)
        found = np.mean([design.study(seed, (3, 2))[0].verdict == "better" for seed in range(STUDIES // 5)])
        print(
            f"  {name:40}false in {false} of {STUDIES}; a signal 1.5 times as strong is found in {found:.0%}",
            flush=True,
        )
        if not design.regression:
            continue
        # The second model has one layer, so its mean score is the truth for both.
        finals = [[row for row in findings if row.kind == "final"] for _, findings in equal]
        values = np.array([rows[1].value for rows in finals], float)
        for index, what in ((1, "one layer"), (0, "the best layer")):
            low, high = np.array([(rows[index].value_low, rows[index].value_high) for rows in finals], float).T
            # With too few effective groups, a finding has no interval.
            given = np.isfinite(low)
            covers = np.mean((low[given] <= values.mean()) & (values.mean() <= high[given]))
            width = np.nanmean(high - low) / (3.92 * values.std())
            print(
                f"    the interval of {what} holds in {covers:.1%} of {given.sum()}; {width:.2f} times the ideal width"
            )
        noise = [row for seed in range(STUDIES // 2) for row in design.study(seed, (0, 0))[1] if row.kind == "final"]
        print(f"    noise is called decodable in {sum(row.verdict != 'not_found' for row in noise)} of {len(noise)}")
