# In: the study's results in the store. Out: the tables, figures and report in results/<name>/.


report: "../report/workflow.rst"


rule tables:
    """Gather the study's stored results into tables, and summarise them."""
    input:
        study=GRAPH.study,
        job_outputs=lambda wildcards: graph().table_inputs,
        # It lists those outputs, and the files of the results that were stored before this run.
        cell_list=ancient(GRAPH.cell_list),
    output:
        [report(str(RESULTS / name), caption="../report/tables.rst", category="Tables") for name in GRAPH.table_files],
    log:
        RESULTS / "logs/tables.log",
    benchmark:
        RESULTS / "benchmarks/tables.tsv"
    retries: 0
    localrule: True
    conda:
        conda_environment("cpu")
    params:
        probesweep=probesweep_command(),
        results=results_folder,
    shell:
        "{params.probesweep} tables {input.study:q} --cells {input.cell_list:q} --out {params.results:q} --log {log:q}"


rule figures:
    """Draw the figures."""
    input:
        rules.tables.output,
    output:
        report(
            directory(RESULTS / "figures"),
            patterns=[f"{{figure}}.{GRAPH.figure_format}"],
            caption="../report/figures.rst",
            category="Figures",
        ),
        RESULTS / "figures/captions.json",
    log:
        RESULTS / "logs/figures.log",
    benchmark:
        RESULTS / "benchmarks/figures.tsv"
    retries: 0
    localrule: True
    conda:
        conda_environment("cpu")
    params:
        probesweep=probesweep_command(),
        study=GRAPH.study,
        results=results_folder,
    shell:
        "{params.probesweep} figures {params.study:q} --out {params.results:q} --log {log:q}"


rule figure:
    """Draw the one figure that is asked for by its path."""
    input:
        rules.tables.output,
    output:
        RESULTS / "figures/{figure}.{format,png|pdf|svg|csv}",
    log:
        RESULTS / "logs/figure/{figure}.{format}.log",
    retries: 0
    localrule: True
    conda:
        conda_environment("cpu")
    params:
        probesweep=probesweep_command(),
        study=GRAPH.study,
        results=results_folder,
    shell:
        "{params.probesweep} figures {params.study:q} --out {params.results:q} --only {output:q} --log {log:q}"


rule report:
    """Write the findings, figures and provenance into one page."""
    input:
        rules.tables.output,
        rules.figures.output,
    output:
        # The command replaces the page in one step, so Snakemake need not delete it first.
        report(update(str(RESULTS / "report.html")), caption="../report/report.rst", category="Findings"),
    log:
        RESULTS / "logs/report.log",
    benchmark:
        RESULTS / "benchmarks/report.tsv"
    retries: 0
    localrule: True
    conda:
        conda_environment("cpu")
    params:
        probesweep=probesweep_command(),
        study=GRAPH.study,
        results=results_folder,
    shell:
        "{params.probesweep} report {params.study:q} --out {params.results:q} --log {log:q}"
