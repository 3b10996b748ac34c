# Trains the second paper's three objectives on one text with one token budget, and probes them over training. "No teacher"
# is Compact without distillation. Each of the four is trained twice, and a causal model once.
# See docs/reproduction-objectives.md.
name: objectives
models:
  - name: Original
    family: Original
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
    # Half of its tokens are in neighbours, which are not masked. With twice the share, it predicts as many as the others.
    train: &universal {<<: *original, objective: cmlm, mask_share: 0.3, learning_rate: 0.0015}
  - name: Compact
    family: Compact
    train: &compact {<<: *original, objective: distill, teacher: Original, layers: 2}
  - name: No teacher
    family: No teacher
    train: &no_teacher {<<: *original, objective: mlm, layers: 2}
  - {name: Causal, train: {<<: *original, objective: causal}}
  - {name: Original 2, family: Original, train: {<<: *original, seed: 1}}
  - {name: Universal 2, family: Universal, train: {<<: *universal, seed: 1}}
  - {name: Compact 2, family: Compact, train: {<<: *compact, teacher: Original 2, seed: 1}}
  - {name: No teacher 2, family: No teacher, train: {<<: *no_teacher, seed: 1}}
tasks:
  - {name: ewt_upos, part: dev}
  - {name: determiner_noun, task: zorro_agreement_determiner_noun-between_neighbors}
  - {name: subject_verb, task: zorro_agreement_subject_verb-in_simple_question}
  - {name: pronoun_case, task: zorro_case-subjective_pronoun}
probes: [logistic]
analyses: [pair_accuracy]
controls: [bag_of_words]
figures:
  scale: log
  labels:
    ewt_upos: Parts of speech
    determiner_noun: Determiner and noun
    subject_verb: Subject and verb
    pronoun_case: Pronoun case
