# In: one checkpoint, and the tasks that lack its vectors. Out: the vectors of every layer, in the store.

EXTRACT = "extract/{model}/{checkpoint}"


rule extract:
    """Load a checkpoint once and embed its tasks, on a GPU if there is one."""
    input:
        upstream(EXTRACT),
    output:
        touch(LAUNCH.receipt(EXTRACT)),
    log:
        RESULTS / f"logs/{EXTRACT}.log",
    benchmark:
        RESULTS / f"benchmarks/{EXTRACT}.tsv"
    priority: 1
    conda:
        ENVS / "gpu.yaml"
    threads: lambda wildcards: planned(EXTRACT, wildcards).threads
    resources:
        mem_mb=memory(EXTRACT),
        runtime=minutes(EXTRACT),
    params:
        run=RUN_JOB,
    shell:
        "{params.run} extract/{wildcards.model}/{wildcards.checkpoint} --threads {threads} 2>&1 | tee {log:q}"
