# Probes a causal and a masked model on words, dependency arcs, entities, spans and sentence pairs.
# Remove `part` from a task to use all of its data.
name: words-and-spans
models:
  - {name: pythia-70m, source: EleutherAI/pythia-70m}
  - {name: bert-base-cased, source: google-bert/bert-base-cased}
tasks:
  - {name: ewt_upos, part: dev}
  - {name: ewt_deprel, part: dev}
  - wnut17
  - metaphor
  - {name: sick, part: train}
probes: [logistic]
controls: [bag_of_words]
figures:
  width: page
  labels: {ewt_upos: Parts of speech, ewt_deprel: Dependencies, wnut17: Entities, metaphor: Metaphor, sick: SICK}
