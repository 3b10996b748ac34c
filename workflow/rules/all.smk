# The stages, in the order in which data flows. The study fans out as
#
#   model                         fetch, tokenize, train    submit host, CPU node, GPU node
#   model x checkpoint            download          submit host
#   model x checkpoint            extract           GPU node: every layer and task, in one pass
#   ... x task x layer            probe             CPU node
#   the whole study               tables, figures, report   submit host
#
# A wildcard holds one name, or a range such as step0~step512 where a job takes many. `checkpoints_per_job: 1` with
# `layers_per_job: 1` gives a job for each. {run} tells this run's jobs from those of earlier runs, whose outputs stand.


include: "common.smk"
include: "tasks.smk"
include: "checkpoints.smk"
include: "train.smk"
include: "extract.smk"
include: "probe.smk"
include: "results.smk"
