# In: pinned files from their owners or from PROBESWEEP_DATA. Out: the rows of a catalogue task, in the store.

TASK = "task/{task}"


rule task:
    """Get a task's files, check them, and store its rows."""
    input:
        upstream(TASK),
    output:
        touch(LAUNCH.receipt(TASK)),
    log:
        RESULTS / f"logs/{TASK}.log",
    benchmark:
        RESULTS / f"benchmarks/{TASK}.tsv"
    localrule: True
    conda:
        ENVS / "cpu.yaml"
    params:
        run=RUN_JOB,
    shell:
        "{params.run} task/{wildcards.task} " "--threads {threads} 2>&1 | tee {log:q}"
