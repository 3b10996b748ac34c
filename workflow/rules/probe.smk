# In: the vectors of some checkpoints. Out: a Parquet file with a row for each cell that the job scored.


rule probe:
    """Run every probe, seed, control and analysis that these layers lack, on a CPU node."""
    input:
        vectors=needs("probe", "vectors"),
        tasks=needs("probe", "tasks"),
    output:
        RUN / "cells/{model}/{checkpoints}/{tasks}/{layers}.parquet",
    log:
        RESULTS / "logs/probe/{model}/{checkpoints}/{tasks}/{layers}.{run}.log",
    benchmark:
        RESULTS / "benchmarks/probe/{model}/{checkpoints}/{tasks}/{layers}.{run}.tsv"
    conda:
        ENVS["cpu"]
    threads: cores("probe")
    resources:
        mem_mb=memory("probe"),
        runtime=minutes("probe"),
        on_failure=on_failure,
    params:
        probesweep=PROBESWEEP,
        spec=spec("probe"),
    shell:
        "{params.probesweep} probe {params.spec:q} --vectors {input.vectors:q} --out {output:q}"
        " --threads {threads} --on-failure {resources.on_failure} --log {log:q}"
