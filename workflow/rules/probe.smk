# In: the vectors of some checkpoints. Stores: a cell for each probe or analysis, task and layer.


rule probe:
    """Run every probe, seed, control and analysis that these layers lack, on a CPU node."""
    input:
        vectors=inputs_of("probe"),
        after=waits_for("probe"),
    output:
        DONE / "probe/{model}/{checkpoints}/{tasks}/{layers}.json",
    log:
        RESULTS / "logs/probe/{model}/{checkpoints}/{tasks}/{layers}.{run}.log",
    benchmark:
        RESULTS / "benchmarks/probe/{model}/{checkpoints}/{tasks}/{layers}.{run}.tsv"
    conda:
        conda_environment("cpu")
    threads: cores("probe")
    resources:
        mem_mb=memory("probe"),
        runtime=minutes("probe"),
        on_failure=on_failure,
    params:
        probesweep=probesweep_command(),
        job_file=job_file("probe"),
        quiet=quiet,
    shell:
        "{params.probesweep} probe {params.job_file:q} --vectors {input.vectors:q} --out {output:q}"
        " --threads {threads} --on-failure {resources.on_failure} --log {log:q} {params.quiet}"
