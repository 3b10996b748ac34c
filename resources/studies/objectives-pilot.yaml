# Short runs whose held-out losses choose the learning rates of objectives.yaml. See docs/reproduction-objectives.md.
name: objectives-pilot
models:
  - name: Original, rate 0.00075
    train: &original
      objective: mlm_nsp
      architecture: rotary
      text: [fairytales, onestop]
      held_out_from: fairytales
      vocabulary: 4096
      layers: 4
      width: 128
      heads: 2
      context: 128
      batch: 12
      learning_rate: 0.00075
      warmup_steps: 200
      dropout: 0
      save_steps: [2000]
  - {name: "Original, rate 0.0015", train: {<<: *original, learning_rate: 0.0015}}
  - {name: "Original, rate 0.003", train: {<<: *original, learning_rate: 0.003}}
  - {name: "Universal, rate 0.0015", train: &universal {<<: *original, objective: cmlm, mask_share: 0.3, learning_rate: 0.0015}}
  - {name: "Universal, rate 0.003", train: {<<: *universal, learning_rate: 0.003}}
# A study must probe something. These scores play no part in the choice.
tasks: [{name: subject_verb, grammar: subject_verb}]
probes: [ridge]
layers: [0]
