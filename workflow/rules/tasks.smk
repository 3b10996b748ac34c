# In: pinned files from their owners or from PROBESWEEP_DATA. Out: the rows of the catalogue's tasks, in the store.


rule task:
    """Get the tasks' files, check them, and store their rows."""
    output:
        touch(LAUNCH.receipt("task")),
    log:
        RESULTS / "logs/task.log",
    benchmark:
        RESULTS / "benchmarks/task.tsv"
    localrule: True
    conda:
        ENVS / "cpu.yaml"
    params:
        run=RUN_JOB,
    shell:
        "{params.run} task 2>&1 | tee {log:q}"
