"""python -m benchmarks [NAME...]: needs the real task data, the Hub, and an otherwise idle machine."""

import importlib
import os
import sys
import tempfile
from pathlib import Path

from probesweep import score
from probesweep.environment import processor
from probesweep.errors import ProbesweepError, suggestion

DEFAULT = (
    *("probes", "logistic", "regression", "ridge_memory"),
    *("extraction", "words", "pairs", "rounding", "placement", "interchange", "treebank", "training"),
    *("jobs", "scaling", "planning", "packing", "watching"),
    "report",
)
ON_REQUEST = (
    "calibration",
    "contrasts",
    "coverage",
    "disk",
    "gpu",
    "interventions",
    "last_layer",
    "noise",
    "published",
    "use_claims",
)

for library in ("OMP", "OPENBLAS", "MKL"):
    os.environ[f"{library}_NUM_THREADS"] = "1"
compiled = tempfile.TemporaryDirectory()
os.environ["NUMBA_CACHE_DIR"] = compiled.name
# The baselines are the tests' oracles.
sys.path.append(str(Path(__file__).parents[1] / "tests"))


# A study compiles the kernel once, so no timed job may pay for that.
score([[float(n)] for n in range(50)], [0, 1] * 25)

names = sys.argv[1:] or DEFAULT
for name in set(names) - {*DEFAULT, *ON_REQUEST}:
    sys.exit(f"There is no benchmark '{name}'. {suggestion(name, [*DEFAULT, *ON_REQUEST])}")
print(f"{processor()}, {os.cpu_count()} cores")
try:
    for name in names:
        benchmark = importlib.import_module(f"benchmarks.{name}")
        print(f"\n{benchmark.__doc__}", flush=True)
        benchmark.run()
except ProbesweepError as error:
    sys.exit(f"Error: {error}")
