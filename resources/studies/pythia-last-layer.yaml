# Tests how much of the fall in scores at the last layer comes from a probe that fails to train.
# docs/reproduction.md gives the result. It reuses the vectors of pythia-final, if that has run.
name: pythia-last-layer
models:
  - {name: pythia-70m, source: EleutherAI/pythia-70m, layers: [5, 6]}
  - {name: pythia-160m, source: EleutherAI/pythia-160m, layers: [11, 12]}
  - {name: pythia-410m, source: EleutherAI/pythia-410m, layers: [23, 24]}
tasks: [causative, coordinate_structures, passive, mix, humor]
probes: [paper, {name: centred, kind: mlp, center: true}, ridge]
seeds: [0, 1, 2]
analyses: [geometry]
