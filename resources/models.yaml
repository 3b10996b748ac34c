# Shapes of well-known models, so that planning them needs no network: [layers, width, vocabulary].
# Any other model's shape is read from its config. Extraction checks the shape against the model itself.
pythia:
  14m: [6, 128, 50304]
  31m: [6, 256, 50304]
  70m: [6, 512, 50304]
  160m: [12, 768, 50304]
  410m: [24, 1024, 50304]
  1b: [16, 2048, 50304]
  1.4b: [24, 2048, 50304]
  2.8b: [32, 2560, 50304]
  6.9b: [32, 4096, 50432]
  12b: [36, 5120, 50688]
encoders:
  google-bert/bert-base-uncased: [12, 768, 30522]
  google/bert_uncased_L-4_H-512_A-8: [4, 512, 30522]
  sentence-transformers/use-cmlm-multilingual: [12, 768, 501153]
