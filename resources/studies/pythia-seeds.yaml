# How far seeds move a score, and what standardising does for the paper's probe on the last layer.
name: pythia-seeds
models:
  - {name: pythia-160m, source: EleutherAI/pythia-160m}
tasks: [coordinate_structures, passive]
probes: [paper, ridge, {name: standardized, kind: mlp, standardize: true}]
layers: [2, 6, 10, last]
seeds: [0, 1, 2]
