# Snakemake loads this by itself. A key here replaces the same key of any other profile: set no resources.
keep-going: true
rerun-incomplete: true
retries: 2 # each keeps what was finished, and asks for twice the time and 1.5 times the memory
# Fingerprints decide what reruns; Snakemake's own records would only repeat finished jobs.
rerun-triggers: [mtime]
# The default solver takes minutes over thousands of ready jobs.
scheduler: greedy
quiet: [host]
