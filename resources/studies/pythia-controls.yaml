# Compares pythia-160m with three controls. It reuses the vectors and scores of pythia-final, if that has run.
name: pythia-controls
models:
  - {name: pythia-160m, source: EleutherAI/pythia-160m}
tasks: [causative, coordinate_structures, passive, mix, humor]
probes: [ridge]
controls: [shuffled_labels, bag_of_words, untrained]
