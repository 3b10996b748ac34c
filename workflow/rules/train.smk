# In: a `train` recipe and its text. Stores: the text as tokens, and the trained run.

# Few queues allow more than a day. A job that runs out of time is retried, and goes on where it was.
LONGEST_TRAINING_MINUTES = 24 * 60


rule fetch:
    """Download a recipe's teacher and tokenizer on the submit host, since compute nodes may lack internet access."""
    input:
        after=waits_for("fetch"),
    output:
        DONE / "fetch/{model}.json",
    log:
        RESULTS / "logs/fetch/{model}.{run}.log",
    benchmark:
        RESULTS / "benchmarks/fetch/{model}.{run}.tsv"
    localrule: True
    conda:
        conda_environment("gpu")
    params:
        probesweep=probesweep_command(),
        job_file=job_file("fetch"),
        quiet=quiet,
    shell:
        "{params.probesweep} fetch {params.job_file:q} --out {output:q} --log {log:q} {params.quiet}"


rule tokenize:
    """Train a text's tokenizer and store the text as tokens, once for all of its models."""
    input:
        tokenizer=inputs_of("tokenize"),
        after=waits_for("tokenize"),
    output:
        DONE / "tokenize/{model}.json",
    log:
        RESULTS / "logs/tokenize/{model}.{run}.log",
    benchmark:
        RESULTS / "benchmarks/tokenize/{model}.{run}.tsv"
    priority: 3
    conda:
        conda_environment("gpu")
    resources:
        mem_mb=memory("tokenize"),
        runtime=minutes("tokenize"),
    params:
        probesweep=probesweep_command(),
        job_file=job_file("tokenize"),
        quiet=quiet,
    shell:
        "{params.probesweep} tokenize {params.job_file:q} --out {output:q} --log {log:q} {params.quiet}"


rule train:
    """Train a model and save its checkpoints, on a GPU if there is one. After a kill, it goes on where it was."""
    input:
        corpus_and_teacher=inputs_of("train"),
        after=waits_for("train"),
    output:
        DONE / "train/{model}.json",
    log:
        RESULTS / "logs/train/{model}.{run}.log",
    benchmark:
        RESULTS / "benchmarks/train/{model}.{run}.tsv"
    # The longest jobs start first.
    priority: 3
    conda:
        conda_environment("gpu")
    threads: cores("train")
    resources:
        mem_mb=memory("train"),
        runtime=lambda wildcards, attempt: min(minutes("train")(wildcards, attempt), LONGEST_TRAINING_MINUTES),
        nodes=one_node("train"),
        model_gpus=gpus("train"),
    params:
        probesweep=probesweep_command(),
        job_file=job_file("train"),
        quiet=quiet,
    shell:
        "{params.probesweep} train {params.job_file:q} --out {output:q} --gpus {resources.model_gpus}"
        " --log {log:q} {params.quiet}"


ask_for_each_jobs_gpus("train")
