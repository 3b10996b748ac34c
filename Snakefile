# The study is config.yaml, or the file given with --configfile.

from snakemake.utils import min_version

from probesweep.assets import WORKFLOW

min_version("9.27")


# The rules come from the installed package, so that upgrading it upgrades every working folder.
include: WORKFLOW / "rules/all.smk"


rule all:
    """Tables, figures and the report."""
    default_target: True
    input:
        rules.report.output,
        rules.figures.output,
        rules.tables.output,
