# pythia-160m against every control. It shares its vectors and cells with pythia-final.
name: pythia-controls
models:
  - {name: pythia-160m, source: EleutherAI/pythia-160m}
tasks: [causative, coordinate_structures, passive, mix, humor]
probes: [ridge]
controls: [shuffled_labels, bag_of_words, untrained]
