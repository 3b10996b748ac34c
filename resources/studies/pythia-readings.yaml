# The paper's probe under other readings: a literal width of 4, and standardised vectors. Three seeds each.
name: pythia-readings
models:
  - {name: pythia-160m, source: EleutherAI/pythia-160m}
tasks: [coordinate_structures]
probes:
  - paper
  - {name: width-4, kind: mlp, width: 4}
  - {name: standardized, kind: mlp, standardize: true}
  - ridge
seeds: [0, 1, 2]
