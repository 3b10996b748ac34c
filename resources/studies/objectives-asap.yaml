# Scores the final checkpoints of objectives.yaml with the second paper's two probes. Both studies have the same recipes,
# so the models are trained only once. Needs your copy of ASAP-SAS (docs/tasks.md).
name: objectives-asap
models:
  - name: Original
    family: Original
    checkpoints: [4000]
    train: &original
      objective: mlm_nsp
      architecture: rotary
      text: [fairytales, onestop]
      held_out_from: fairytales # onestop has three versions of each article
      vocabulary: 4096
      layers: 4
      width: 128
      heads: 2
      context: 128
      batch: 12
      learning_rate: 0.003 # objectives-pilot.yaml chose this rate and Universal's
      warmup_steps: 200
      dropout: 0
      precision: bfloat16 # on a processor without bfloat16, float32 is much faster
      save_steps: [0, 100, 400, 1000, 2000, 4000]
  - name: Universal
    family: Universal
    checkpoints: [4000]
    # Half of its tokens are in neighbours, which are not masked. With twice the share, it predicts as many as the others.
    train: &universal {<<: *original, objective: cmlm, mask_share: 0.3, learning_rate: 0.0015}
  - name: Compact
    family: Compact
    checkpoints: [4000]
    train: &compact {<<: *original, objective: distill, teacher: Original, layers: 2}
  - name: No teacher
    family: No teacher
    checkpoints: [4000]
    train: &no_teacher {<<: *original, objective: mlm, layers: 2}
  - {name: Causal, checkpoints: [4000], pooling: last, train: {<<: *original, objective: causal}}
  - {name: Original 2, family: Original, checkpoints: [4000], train: {<<: *original, seed: 1}}
  - {name: Universal 2, family: Universal, checkpoints: [4000], train: {<<: *universal, seed: 1}}
  - {name: Compact 2, family: Compact, checkpoints: [4000], train: {<<: *compact, teacher: Original 2, seed: 1}}
  - {name: No teacher 2, family: No teacher, checkpoints: [4000], train: {<<: *no_teacher, seed: 1}}
tasks:
  - asap_3
  - asap_7
  - asap_8
  - asap_9
  # The paper reads [CLS], but only Original trains that vector. Universal trains the mean, so these tasks read the mean.
  - {name: asap_3-mean, task: asap_3, pooling: mean}
  - {name: asap_7-mean, task: asap_7, pooling: mean}
  - {name: asap_8-mean, task: asap_8, pooling: mean}
  - {name: asap_9-mean, task: asap_9, pooling: mean}
probes: [cv-simple, cv-layers]
layers: [last]
pooling: cls
controls: [untrained, bag_of_words]
figures: {metric: f1_weighted}
