# The second paper's comparison with stand-ins for two of its encoders: one distilled, one trained on sentences.
# The paper also names RoBERTa and ALBERT, for their objectives.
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
figures: {metric: f1_weighted}
