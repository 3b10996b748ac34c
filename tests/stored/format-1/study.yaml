name: released
models:
- name: tiny
  source: lab/tiny
  checkpoints:
  - 7
tasks:
- name: a
  file: a.csv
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
