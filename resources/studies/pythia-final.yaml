# The first paper's models and tasks at the final checkpoint. Its scores are in results/reference/.
name: pythia-final
models:
  - {name: pythia-70m, source: EleutherAI/pythia-70m}
  - {name: pythia-160m, source: EleutherAI/pythia-160m}
  - {name: pythia-410m, source: EleutherAI/pythia-410m}
tasks: [causative, coordinate_structures, passive, mix, humor]
# `ridge` has a closed form, so its scores can be checked closely on other hardware.
probes: [paper, ridge]
controls: [bag_of_words]
