# The stages, in the order in which data flows.


include: "launch.smk"
include: "tasks.smk"
include: "checkpoints.smk"
include: "extract.smk"
include: "probe.smk"
include: "results.smk"
