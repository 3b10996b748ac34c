# The whole study of Gjinika et al.: 3 models x 154 checkpoints x every layer x 5 tasks.
# It needs a cluster; `probesweep plan` says how much of one. docs/study-file.md lists every key.
name: pythia-trajectories
# store: /scratch/me/probesweep
models:
  - {name: pythia-70m, source: EleutherAI/pythia-70m, checkpoints: pythia}
  - {name: pythia-160m, source: EleutherAI/pythia-160m, checkpoints: pythia}
  - {name: pythia-410m, source: EleutherAI/pythia-410m, checkpoints: pythia}
tasks: [causative, coordinate_structures, passive, mix, humor]
# `centred` is the paper's probe on vectors less their mean. It shows where that probe fails to train.
probes: [paper, {name: centred, kind: mlp, center: true}, logistic]
analyses: [pair_accuracy, geometry, drift]
layers: all
seeds: [0]
# Also: untrained (step 0 already shows that here), and shuffled_labels (it doubles the number of cells).
controls: [bag_of_words]
