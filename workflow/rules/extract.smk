# In: the weights of a batch of checkpoints. Out: a folder with a link to each one's vectors and pair scores.


rule extract:
    """Load each checkpoint once and embed the tasks that it lacks, on a GPU if there is one."""
    input:
        weights=needs("extract", "weights"),
        tasks=needs("extract", "tasks"),
        room=needs("extract", "room"),
    output:
        vectors_folder(RUN / "vectors/{model}/{checkpoints}"),
    log:
        RESULTS / "logs/extract/{model}/{checkpoints}.{run}.log",
    benchmark:
        RESULTS / "benchmarks/extract/{model}/{checkpoints}.{run}.tsv"
    priority: 1
    conda:
        ENVS["gpu"]
    threads: cores("extract")
    resources:
        mem_mb=memory("extract"),
        runtime=minutes("extract"),
        on_failure=on_failure,
    params:
        probesweep=PROBESWEEP,
        spec=spec("extract"),
    shell:
        "{params.probesweep} extract {params.spec:q} --weights {input.weights:q} --out {output:q}"
        " --threads {threads} --on-failure {resources.on_failure} --log {log:q}"
