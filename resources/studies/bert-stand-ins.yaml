# The second paper's comparison, with stand-ins for two of its encoders: DistilBERT for the distilled one, and MiniLM for
# the one trained on sentences. RoBERTa and ALBERT add two more objectives. Needs your copy of ASAP-SAS (docs/tasks.md).
name: bert-stand-ins
models:
  - {name: BERT-base, source: google-bert/bert-base-uncased}
  - {name: DistilBERT (stand-in), source: distilbert/distilbert-base-uncased}
  - {name: MiniLM (stand-in), source: sentence-transformers/all-MiniLM-L6-v2}
  - {name: RoBERTa, source: FacebookAI/roberta-base}
  - {name: ALBERT, source: albert/albert-base-v2}
tasks: [asap_3, asap_7, asap_8, asap_9]
probes: [cv-simple, cv-layers, ridge]
layers: [last]
pooling: cls
seeds: [0, 1, 2]
controls: [bag_of_words]
figures: {metric: f1_weighted}
