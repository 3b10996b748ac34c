# In: a Hub revision, or a training recipe. Out: a folder of weights in the store, and its lock.

DOWNLOAD = "download/{model}/{checkpoint}"
TRAIN = "train/{model}"


rule download:
    """Download a checkpoint on the submit host, since compute nodes may lack internet access."""
    input:
        upstream(DOWNLOAD),
    output:
        touch(LAUNCH.receipt(DOWNLOAD)),
    log:
        RESULTS / f"logs/{DOWNLOAD}.log",
    benchmark:
        RESULTS / f"benchmarks/{DOWNLOAD}.tsv"
    priority: 2
    localrule: True
    conda:
        ENVS / "cpu.yaml"
    params:
        run=RUN_JOB,
    shell:
        "{params.run} download/{wildcards.model}/{wildcards.checkpoint} --threads {threads} 2>&1 | tee {log:q}"


rule train:
    """Train the demo's small model on the synthetic grammar."""
    input:
        upstream(TRAIN),
    output:
        touch(LAUNCH.receipt(TRAIN)),
    log:
        RESULTS / f"logs/{TRAIN}.log",
    benchmark:
        RESULTS / f"benchmarks/{TRAIN}.tsv"
    localrule: True
    conda:
        ENVS / "gpu.yaml"
    params:
        run=RUN_JOB,
    shell:
        "{params.run} train/{wildcards.model} --threads {threads} 2>&1 | tee {log:q}"
