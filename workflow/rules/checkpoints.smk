# In: Hub revisions. Out: a folder with a link to each checkpoint's files in the store.


rule download:
    """Download a batch of checkpoints on the submit host, since compute nodes may lack internet access."""
    input:
        tasks=needs("download", "tasks"),
        # The outputs of an earlier batch, which must have left the disk before this one comes.
        room=needs("download", "room"),
    output:
        temp(directory(RUN / "weights/{model}/{checkpoints}")),
    log:
        RESULTS / "logs/download/{model}/{checkpoints}.{run}.log",
    benchmark:
        RESULTS / "benchmarks/download/{model}/{checkpoints}.{run}.tsv"
    priority: 2
    localrule: True
    conda:
        ENVS["cpu"]
    resources:
        on_failure=on_failure,
    params:
        probesweep=PROBESWEEP,
        spec=spec("download"),
    shell:
        "{params.probesweep} download {params.spec:q} --out {output:q}"
        " --on-failure {resources.on_failure} --log {log:q}"
