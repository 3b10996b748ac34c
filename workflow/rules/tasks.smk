# In: pinned files from their owners or from PROBESWEEP_DATA. Out: the rows of the built-in tasks.


rule task:
    """Get the tasks' files, check them, and store their rows."""
    output:
        directory(RUN / "tasks"),
    log:
        RESULTS / "logs/task/{run}.log",
    benchmark:
        RESULTS / "benchmarks/task/{run}.tsv"
    retries: 0
    localrule: True
    conda:
        ENVS["cpu"]
    params:
        probesweep=PROBESWEEP,
        spec=spec("task"),
    shell:
        "{params.probesweep} task {params.spec:q} --out {output:q} --log {log:q}"
