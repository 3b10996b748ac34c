# In: pinned files from their owners or from PROBESWEEP_DATA. Stores: the rows of the built-in tasks.


rule task:
    """Get the tasks' files, check them, and store their rows."""
    output:
        DONE / "task/tasks.json",
    log:
        RESULTS / "logs/task/{run}.log",
    benchmark:
        RESULTS / "benchmarks/task/{run}.tsv"
    retries: 0
    localrule: True
    conda:
        conda_environment("cpu")
    params:
        probesweep=probesweep_command(),
        job_file=job_file("task"),
        quiet=quiet,
    shell:
        "{params.probesweep} task {params.job_file:q} --out {output:q} --log {log:q} {params.quiet}"
