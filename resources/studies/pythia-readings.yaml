# Compares readings of the first paper's probe: our default, a literal width of 4, and standardised vectors.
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
