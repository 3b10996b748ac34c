# The stages, in the order in which data flows. The study fans out as
#
#   model                         fetch, tokenize, train    submit host, CPU node, GPU node
#   model x checkpoint            download                  submit host
#   model x checkpoint            extract                   GPU node: every layer and task, in one pass
#   ... x task x layer            probe                     CPU node
#   the whole study               tables, figures, report   submit host
#
# Snakemake gets only the jobs whose results the store lacks. Such a job puts its results in the store, and its output
# is a JSON file that lists them. A wildcard holds one name, or a range such as step0~step512 if a job takes many.


include: "common.smk"
include: "launch.smk"
include: "tasks.smk"
include: "checkpoints.smk"
include: "train.smk"
include: "extract.smk"
include: "probe.smk"
include: "results.smk"
