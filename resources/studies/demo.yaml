# The study that `make demo` runs. It trains a small model on a synthetic grammar (resources/grammar.yaml) and probes it.
# The curves show that the workflow detects learning, and say nothing about natural language.
name: demo
models:
  - name: grammar-lm
    train:
      save_steps: [0, 10, 20, 40, 70, 100, 150, 200, 300, 450, 700, 1100]
      layers: 6
      width: 96
  - {name: pythia-70m, source: EleutherAI/pythia-70m}
tasks:
  - {name: transitivity, grammar: transitivity}
  - {name: subject_verb, grammar: subject_verb}
  - {name: reflexive, grammar: reflexive}
  - {name: gender, grammar: gender, pairs: 200}
probes: [logistic, paper]
controls: [shuffled_labels, bag_of_words, untrained]
analyses: [pair_accuracy, geometry, drift, interchange]
figures: {x: steps}
