name: released
models:
- name: tiny
  source: lab/tiny
  checkpoints:
  - 7
tasks:
- name: a
  file: a.csv
  good: good
  bad: bad
probes:
- paper
- ridge
- cv-simple
layers:
- 1
- last
figures:
  formats:
  - png
  dpi: 30
analyses:
- pair_accuracy
- geometry
- drift
