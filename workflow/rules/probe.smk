# In: the vectors of one checkpoint and task. Out: scored cells, in the store.

PROBE = "probe/{model}/{checkpoint}/{task}/{layers}"


rule probe:
    """Run every probe, seed and control that these layers still lack."""
    input:
        upstream(PROBE),
    output:
        touch(LAUNCH.receipt(PROBE)),
    log:
        RESULTS / f"logs/{PROBE}.log",
    benchmark:
        RESULTS / f"benchmarks/{PROBE}.tsv"
    conda:
        ENVS / "cpu.yaml"
    threads: PLAN.probe_threads
    resources:
        mem_mb=memory(PROBE),
        runtime=minutes(PROBE),
    params:
        run=RUN_JOB,
    shell:
        "{params.run} probe/{wildcards.model}/{wildcards.checkpoint}/{wildcards.task}/{wildcards.layers} "
        "--threads {threads} 2>&1 | tee {log:q}"
