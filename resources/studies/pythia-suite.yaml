# The first paper's study on all eight sizes of Pythia, up to 12B, with 154 checkpoints each.
# It needs a cluster whose GPU nodes have 192 GB of memory and two GPUs of 40 GB or more. See docs/large-models.md.
name: pythia-suite
# store: /scratch/me/probesweep
models:
  - {name: pythia-70m, source: EleutherAI/pythia-70m, checkpoints: pythia}
  - {name: pythia-160m, source: EleutherAI/pythia-160m, checkpoints: pythia}
  - {name: pythia-410m, source: EleutherAI/pythia-410m, checkpoints: pythia}
  - {name: pythia-1b, source: EleutherAI/pythia-1b, checkpoints: pythia}
  - {name: pythia-1.4b, source: EleutherAI/pythia-1.4b, checkpoints: pythia}
  - {name: pythia-2.8b, source: EleutherAI/pythia-2.8b, checkpoints: pythia}
  # On GPUs of 80 GB, these two fit without `gpus`.
  - {name: pythia-6.9b, source: EleutherAI/pythia-6.9b, checkpoints: pythia, gpus: 2}
  - {name: pythia-12b, source: EleutherAI/pythia-12b, checkpoints: pythia, gpus: 2}
tasks: [causative, coordinate_structures, passive, mix, humor]
probes: [logistic]
analyses: [pair_accuracy]
controls: [bag_of_words]
# All the vectors together would not fit, so each checkpoint's are deleted once they are probed.
keep_embeddings: false
max_disk: 2TB
