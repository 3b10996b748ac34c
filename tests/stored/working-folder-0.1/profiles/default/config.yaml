# Snakemake loads this by itself. A key here replaces the same key of any other profile: set no resources.
keep-going: true
rerun-incomplete: true
# Fingerprints decide what reruns; Snakemake's own records would only redo the tables.
rerun-triggers: [mtime]
# The default solver takes minutes over thousands of ready jobs.
scheduler: greedy
