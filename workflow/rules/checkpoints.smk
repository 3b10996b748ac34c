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
        RESULTS / "logs" / (DOWNLOAD + ".log"),
    benchmark:
        RESULTS / "benchmarks" / (DOWNLOAD + ".tsv")
    priority: 2
    localrule: True
    params:
        run=RUN_HERE,
    shell:
        "{params.run} download/{wildcards.model}/{wildcards.checkpoint} " "--threads {threads} 2>&1 | tee {log:q}"


rule train:
    """Train the demo's small model on the synthetic grammar."""
    input:
        upstream(TRAIN),
    output:
        touch(LAUNCH.receipt(TRAIN)),
    log:
        RESULTS / "logs" / (TRAIN + ".log"),
    benchmark:
        RESULTS / "benchmarks" / (TRAIN + ".tsv")
    localrule: True
    params:
        run=RUN_HERE,
    shell:
        "{params.run} train/{wildcards.model} " "--threads {threads} 2>&1 | tee {log:q}"
