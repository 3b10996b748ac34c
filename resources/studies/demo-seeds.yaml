# Trains the demo's model with three seeds, to show which onsets hold across pretraining runs.
# The first run is the demo's own, so it is reused if the demo has run.
name: demo-seeds
models:
  - name: seed-0
    family: grammar-lm
    train: &recipe
      save_steps: [0, 10, 20, 40, 70, 100, 150, 200, 300, 450, 700, 1100]
      layers: 6
      width: 96
  - {name: seed-1, family: grammar-lm, train: {<<: *recipe, seed: 1}}
  - {name: seed-2, family: grammar-lm, train: {<<: *recipe, seed: 2}}
tasks:
  - {name: transitivity, grammar: transitivity}
  - {name: subject_verb, grammar: subject_verb}
  - {name: reflexive, grammar: reflexive}
probes: [logistic]
controls: [bag_of_words]
analyses: [pair_accuracy]
figures:
  width: page
  titles: false
  x: steps
  layers: [0, 3, 5, 6]
  labels: {transitivity: Transitivity, subject_verb: Subject-verb agreement, reflexive: Reflexives}
