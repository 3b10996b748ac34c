"""Peak memory of a process that scores one `ridge` cell of 200,000 simulated rows of width 768."""

import resource
import subprocess
import sys
from pathlib import Path

import numpy as np

from probesweep.probes.kinds import RidgeProbe
from probesweep.probes.probe_input import ProbeInput, chunks

ROWS, WIDTH, SENTENCE = 200_000, 768, 16
LIMITS_GB = {17: 2, 500: 8}  # by the number of classes


def measure(classes: int) -> None:
    rng = np.random.default_rng(0)
    labels, x = rng.integers(classes, size=ROWS), rng.standard_normal((ROWS, WIDTH), np.float32)
    means = 0.15 * rng.standard_normal((classes, WIDTH), np.float32)
    for part in chunks(ROWS, WIDTH):
        x[part] += means[labels[part]]
    groups = (rng.random(ROWS) < 1 / SENTENCE).cumsum()
    RidgeProbe(name="ridge").score(ProbeInput(x, labels, classes, groups))
    usage = resource.getrusage(resource.RUSAGE_SELF)
    # ru_maxrss would start from the peak of the parent process.
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    peak = int(status["VmHWM"].split()[0]) * 1024 / 1e9
    print(f"  {classes} classes: {peak:.2f} GB (at most {LIMITS_GB[classes]}), {usage.ru_utime:.0f} s")


def run() -> None:
    for classes in LIMITS_GB:
        subprocess.run([sys.executable, "-m", __name__, str(classes)], check=True)


if __name__ == "__main__":
    measure(int(sys.argv[1]))
