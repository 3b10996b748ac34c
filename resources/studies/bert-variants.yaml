# The Hub models nearest to the second paper's three encoders. Needs your copy of ASAP-SAS (docs/tasks.md).
name: bert-variants
models:
  - {name: Original, source: google-bert/bert-base-uncased}
  # The paper used the English CMLM model, of which no port was found.
  - {name: Universal, source: sentence-transformers/use-cmlm-multilingual}
  - {name: Compact, source: google/bert_uncased_L-4_H-512_A-8}
tasks: [asap_3, asap_7, asap_8, asap_9]
probes: [cv-simple, cv-layers]
layers: [last]
pooling: cls
figures: {metric: f1_weighted}
