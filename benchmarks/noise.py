"""How far other arithmetic moves the scores of pythia-70m: the source of `compare`'s tolerances."""

from benchmarks.common import STORE, TASKS, run_snakemake, working_folder
from probesweep.results.reproduction import HELD_OUT_COLUMNS, compare_scores, differences, shared_cells

# Older x86 instructions in torch, BLAS and the kernel, and so other rounding, as on another machine.
OTHER_ARITHMETIC = {
    "ATEN_CPU_CAPABILITY": "default",
    "MKL_CBWR": "COMPATIBLE",
    "OPENBLAS_CORETYPE": "Sandybridge",
    "NUMBA_CPU_NAME": "sandybridge",
    "NUMBA_CPU_FEATURES": "+avx",
}


def run() -> None:
    study = {"models": ["EleutherAI/pythia-70m"], "tasks": TASKS, "probes": ["paper", "ridge", "logistic", "cv-layers"]}
    usual = run_snakemake(working_folder("usual", study | {"store": str(STORE)}))
    other = run_snakemake(working_folder("other", study | {"batch_tokens": 500}), OTHER_ARITHMETIC)
    first, second, _ = shared_cells(usual, other)
    for kind, changes in differences(first, second).groupby(first["probe_kind"]):
        largest = changes[HELD_OUT_COLUMNS].abs().max().max()
        print(f"  {kind}, {len(changes)} cells: a metric changes by up to {largest:.1e}")
        if len(code := changes["compression"].dropna()):
            print(f"    log ratio of compression: deviation {code.std():.1e}, largest {code.abs().max():.1e}")
    print(compare_scores(usual, other, cross_hardware=True))
