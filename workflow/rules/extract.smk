# In: the weights of a batch of checkpoints. Stores: their vectors, and the analyses that need a loaded model.


rule extract:
    """Load each checkpoint once and compute all that needs its weights, on a GPU if there is one."""
    input:
        weights=inputs_of("extract"),
        after=waits_for("extract"),
    output:
        DONE / "extract/{model}/{checkpoints}.json",
    log:
        RESULTS / "logs/extract/{model}/{checkpoints}.{run}.log",
    benchmark:
        RESULTS / "benchmarks/extract/{model}/{checkpoints}.{run}.tsv"
    priority: 1
    conda:
        conda_environment("gpu")
    threads: cores("extract")
    resources:
        mem_mb=memory("extract"),
        runtime=minutes("extract"),
        nodes=one_node("extract"),
        model_gpus=gpus("extract"),
        on_failure=on_failure,
    params:
        probesweep=probesweep_command(),
        job_file=job_file("extract"),
        quiet=quiet,
    shell:
        "{params.probesweep} extract {params.job_file:q} --weights {input.weights:q} --out {output:q}"
        " --threads {threads} --gpus {resources.model_gpus} --on-failure {resources.on_failure}"
        " --log {log:q} {params.quiet}"


ask_for_each_jobs_gpus("extract")
