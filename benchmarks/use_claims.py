"""How often each finding of use is made, on interventions with planted effects."""

from support.use_calibration import CASES, CLEAR, count_claims

STUDIES = 200


def run() -> None:
    for case in CASES:
        print(f"  {case}")
        for name in CLEAR:
            counts = count_claims(name, case, STUDIES)
            print(
                f"    {name:13}" + "; ".join(f"{claim}: {count}/{STUDIES}" for claim, count in counts.items()),
                flush=True,
            )
