# Trains the four objectives at the sizes of the second paper's models, on one GPU each. This study has NOT BEEN RUN.
# The paper gives no recipe, so the learning rates and the budget (a million steps of 32,768 tokens) are assumptions.
# You must supply a text of a few billion words.
name: objectives-paper-scale
models:
  - name: Original
    tokenizer: &tokenizer google-bert/bert-base-uncased
    train: &shared
      objective: mlm_nsp
      text: $PROBESWEEP_DATA/text/books-and-wikipedia.txt
      layers: 12
      width: 768
      heads: 12
      context: 256
      batch: 128
      accumulate: 2
      learning_rate: 0.0001
      warmup_steps: 10000
      precision: bfloat16
      save_steps: [0, 1000, 3000, 10000, 30000, 100000, 300000, 500000, 750000, 1000000]
  - {name: Universal, tokenizer: *tokenizer, train: {<<: *shared, objective: cmlm}}
  - name: Compact
    tokenizer: *tokenizer
    train: {<<: *shared, objective: distill, teacher: Original, layers: 4, width: 512, heads: 8}
  - {name: Causal, tokenizer: *tokenizer, pooling: last, train: {<<: *shared, objective: causal}}
tasks:
  - asap_3
  - asap_7
  - asap_8
  - asap_9
  - {name: ewt_upos, part: dev, pooling: mean}
  - {name: determiner_noun, task: zorro_agreement_determiner_noun-between_neighbors, pooling: mean}
  - {name: subject_verb, task: zorro_agreement_subject_verb-in_simple_question, pooling: mean}
  - {name: pronoun_case, task: zorro_case-subjective_pronoun, pooling: mean}
probes: [cv-simple, cv-layers, logistic]
analyses: [pair_accuracy]
pooling: cls
