"""How far other arithmetic moves the scores of pythia-70m: the source of `compare`'s tolerances."""

from benchmarks.common import STORE, TASKS, run_snakemake, working_folder
from probesweep.results.compare import METRICS, compare_scores, differences, paired

# Older x86 instructions in torch, BLAS and the kernel, and so other rounding, as on another machine.
OTHER_ARITHMETIC = {
    "ATEN_CPU_CAPABILITY": "default",
    "MKL_CBWR": "COMPATIBLE",
    "OPENBLAS_CORETYPE": "Sandybridge",
    "NUMBA_CPU_NAME": "sandybridge",
    "NUMBA_CPU_FEATURES": "+avx",
}


def run() -> None:
    study = {"models": ["EleutherAI/pythia-70m"], "tasks": TASKS, "probes": ["paper", "ridge", "cv-layers"]}
    usual = run_snakemake(working_folder("usual", study | {"store": str(STORE)}))
    other = run_snakemake(working_folder("other", study | {"batch_tokens": 500}), OTHER_ARITHMETIC)
    first, second, _ = paired(usual, other)
    for kind, changes in differences(first, second).groupby(first["probe_kind"]):
        code, metric = changes["compression"], changes[METRICS].abs().max().max()
        print(
            f"  {kind}, {len(changes)} cells: log ratio of compression has mean {code.mean():+.1e}, "
            f"deviation {code.std():.1e}, largest {code.abs().max():.1e}; largest change of a metric {metric:.1e}"
        )
    print(compare_scores(usual, other, cross_hardware=True))
