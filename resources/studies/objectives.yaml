# Trains the second paper's three objectives and a causal model on one text with one token budget, and probes them over
# training. See docs/reproduction-objectives.md.
name: objectives
models:
  - name: Original
    train: &shared
      objective: mlm_nsp
      text: [fairytales, onestop]
      held_out_from: fairytales # onestop has three versions of each article
      vocabulary: 4096
      layers: 4
      width: 128
      heads: 2
      context: 128
      batch: 12
      learning_rate: 0.001
      warmup_steps: 200
      dropout: 0
      precision: bfloat16 # on a processor without bfloat16, float32 is faster
      save_steps: [0, 100, 400, 1000, 2000, 4000]
  - {name: Universal, train: {<<: *shared, objective: cmlm}}
  - {name: Compact, train: {<<: *shared, objective: distill, teacher: Original, layers: 2}}
  - {name: Causal, train: {<<: *shared, objective: causal}}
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
