# Your site: these are the only lines that most clusters need changed.
set-resources:
  extract:
    slurm_partition: gpu
    gpu: 1
  probe:
    slurm_partition: cpu
# If your jobs need an account, uncomment:
# default-resources:
#   slurm_account: my-account

executor: slurm
jobs: 200 # queued or running at once
cores: 1024 # without it, a job's threads are capped at the login node's cores
local-cores: 2 # downloads, tables and figures run on the submit host
set-threads:
  extract: 2
latency-wait: 60
# With sacct, Snakemake hangs on a cancelled job, and on clusters without accounting.
slurm-status-command: squeue
