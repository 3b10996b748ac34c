# In: the study's cells in the store. Out: the tables, figures and report in results/<name>/.


report: "../report/workflow.rst"


rule tables:
    """Gather the study's cells, and summarise them."""
    input:
        str(LAUNCH.trigger),
        receipts(PLAN.jobs),
    output:
        [
            report(str(RESULTS / f"{table}.parquet"), caption="../report/tables.rst", category="Tables")
            for table in TABLES
        ],
        report(str(RESULTS / "provenance.json"), caption="../report/tables.rst", category="Tables"),
    log:
        RESULTS / "logs/tables.log",
    benchmark:
        RESULTS / "benchmarks/tables.tsv"
    localrule: True
    conda:
        ENVS / "cpu.yaml"
    params:
        run=RUN_JOB,
    shell:
        "{params.run} tables 2>&1 | tee {log:q}"


rule figures:
    """Draw the figures."""
    input:
        rules.tables.output,
    output:
        report(
            directory(RESULTS / "figures"),
            patterns=[f"{{figure}}.{PLAN.study.figures.formats[0]}"],
            caption="../report/figures.rst",
            category="Figures",
        ),
    log:
        RESULTS / "logs/figures.log",
    benchmark:
        RESULTS / "benchmarks/figures.tsv"
    localrule: True
    conda:
        ENVS / "cpu.yaml"
    params:
        run=RUN_JOB,
    shell:
        "{params.run} figures 2>&1 | tee {log:q}"


rule report:
    """Write the findings, figures and provenance into one page."""
    input:
        rules.tables.output,
        rules.figures.output,
    output:
        report(str(RESULTS / "report.html"), caption="../report/report.rst", category="Findings"),
    log:
        RESULTS / "logs/report.log",
    benchmark:
        RESULTS / "benchmarks/report.tsv"
    localrule: True
    conda:
        ENVS / "cpu.yaml"
    params:
        run=RUN_JOB,
    shell:
        "{params.run} report 2>&1 | tee {log:q}"
