"""From a study file to its concrete checkpoints, tasks and training runs, each with its fingerprint."""
