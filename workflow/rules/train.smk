# In: a `train` recipe and its text. Out: a folder with a link to the trained run in the store.

# Few queues allow more than a day. A job that runs out of time is retried, and goes on where it was.
LONGEST_TRAINING_MINUTES = 24 * 60


rule fetch:
    """Download a recipe's teacher and tokenizer on the submit host, since compute nodes may lack internet access."""
    input:
        tasks=needs("fetch", "tasks"),
    output:
        directory(RUN / "fetched/{model}"),
    log:
        RESULTS / "logs/fetch/{model}.{run}.log",
    benchmark:
        RESULTS / "benchmarks/fetch/{model}.{run}.tsv"
    localrule: True
    conda:
        ENVS["cpu"]
    params:
        probesweep=PROBESWEEP,
        spec=spec("fetch"),
    shell:
        "{params.probesweep} fetch {params.spec:q} --out {output:q} --log {log:q}"


rule tokenize:
    """Train a text's tokenizer and store the text as tokens, once for all of its models."""
    input:
        tasks=needs("tokenize", "tasks"),
        tokenizer=needs("tokenize", "tokenizer"),
    output:
        directory(RUN / "corpus/{model}"),
    log:
        RESULTS / "logs/tokenize/{model}.{run}.log",
    benchmark:
        RESULTS / "benchmarks/tokenize/{model}.{run}.tsv"
    priority: 3
    conda:
        ENVS["gpu"]
    resources:
        mem_mb=memory("tokenize"),
        runtime=minutes("tokenize"),
    params:
        probesweep=PROBESWEEP,
        spec=spec("tokenize"),
    shell:
        "{params.probesweep} tokenize {params.spec:q} --out {output:q} --log {log:q}"


rule train:
    """Train a model and save its checkpoints, on a GPU if there is one. After a kill, it goes on where it was."""
    input:
        tasks=needs("train", "tasks"),
        corpus=needs("train", "corpus"),
        teacher=needs("train", "teacher"),
    output:
        directory(RUN / "trained/{model}"),
    log:
        RESULTS / "logs/train/{model}.{run}.log",
    benchmark:
        RESULTS / "benchmarks/train/{model}.{run}.tsv"
    # The longest jobs start first.
    priority: 3
    conda:
        ENVS["gpu"]
    threads: cores("train")
    resources:
        mem_mb=memory("train"),
        runtime=lambda wildcards, attempt: min(minutes("train")(wildcards, attempt), LONGEST_TRAINING_MINUTES),
    params:
        probesweep=PROBESWEEP,
        spec=spec("train"),
    shell:
        "{params.probesweep} train {params.spec:q} --out {output:q} --log {log:q}"
