# In: Hub revisions. Stores: their files, until the `extract` job has used them.


rule download:
    """Download a batch of checkpoints on the submit host, since compute nodes may lack internet access."""
    input:
        # The tasks' rows, and an earlier batch that must leave the disk first.
        after=waits_for("download"),
    output:
        DONE / "download/{model}/{checkpoints}.json",
    log:
        RESULTS / "logs/download/{model}/{checkpoints}.{run}.log",
    benchmark:
        RESULTS / "benchmarks/download/{model}/{checkpoints}.{run}.tsv"
    priority: 2
    localrule: True
    # Reading .bin weights needs torch.
    conda:
        conda_environment("gpu")
    resources:
        on_failure=on_failure,
    params:
        probesweep=probesweep_command(),
        job_file=job_file("download"),
        quiet=quiet,
    shell:
        "{params.probesweep} download {params.job_file:q} --out {output:q}"
        " --on-failure {resources.on_failure} --log {log:q} {params.quiet}"
