# Your site: these are the only lines that most clusters need changed. A model with `gpus` raises the number of GPUs.
set-resources:
  extract:
    slurm_partition: gpu
    gpu: 1
  probe:
    slurm_partition: cpu
  train:
    slurm_partition: gpu
    gpu: 1
  tokenize:
    slurm_partition: cpu
# If your jobs need an account, uncomment:
# default-resources:
#   slurm_account: my-account

executor: slurm
jobs: 50 # queued or running at once; keep it under your site's MaxSubmitJobs
cores: 1024 # without it, a job's threads are capped at the login node's cores
local-cores: 2 # downloads, tables and figures run on the submit host
set-threads:
  extract: 2
latency-wait: 60
# With sacct, Snakemake hangs on a cancelled job, and on clusters without accounting.
slurm-status-command: squeue
# Wait out 20 minutes without an answer from squeue. By default the jobs are lost from sight after 0.1 s.
slurm-status-attempts: 600
max-status-checks-per-second: 0.5
# Lets Slurm start a preempted job again. It keeps what it had finished.
slurm-requeue: true
