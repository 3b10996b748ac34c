name: released
models:
- run
- name: bert
  train:
    objective: mlm
    text: text.txt
    save_steps:
    - 4
    layers: 1
    width: 16
    batch: 4
    context: 24
    warmup_steps: 2
    learning_rate: 0.01
    vocabulary: 300
tasks:
- name: pairs
  file: pairs.csv
  good: good
  bad: bad
  pooling: last
probes:
- ridge
layers:
- 1
controls:
- bag_of_words
- untrained
- shuffled_labels
analyses:
- pair_accuracy
- geometry
- drift
figures:
  formats:
  - png
  dpi: 30
