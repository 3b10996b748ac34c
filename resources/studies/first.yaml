# A first study, which takes a minute or two on a laptop. It downloads one model of 170 MB.
# Copy it, and set `source` to your own model: a Hub id, a saved model's folder, or a run with checkpoint-N folders.
name: first
models:
  - {name: pythia-70m, source: EleutherAI/pythia-70m}
# Minimal pairs from a small built-in grammar, so there is no data to download. docs/tasks.md lists real data sets.
tasks:
  - {name: subject_verb, grammar: subject_verb, pairs: 1000}
  - {name: reflexive, grammar: reflexive, pairs: 1000}
probes: [logistic]
# Can a probe do as well from the words alone, or from the same model with random weights?
controls: [bag_of_words, untrained]
# How often does the model itself prefer the grammatical sentence?
analyses: [pair_accuracy]
