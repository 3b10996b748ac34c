# A reviewer's questions: is one model better, does a probe transfer, and what does it get wrong?
# Parts of speech are fitted on English and tested on Spanish, and SICK's relatedness is a regression.
name: comparisons
models:
  - {name: mbert, source: google-bert/bert-base-multilingual-cased}
  - {name: bert, source: google-bert/bert-base-cased}
  - {name: pythia-70m, source: EleutherAI/pythia-70m}
tasks:
  - {name: english, task: ewt_upos, rows: 8000}
  - {name: spanish, task: es_pud_upos, rows: 8000}
  - {name: sick_relatedness, rows: 4000}
probes:
  # The two BERTs are 768 wide, and Pythia is 512 wide. Each seed has another projection.
  - {name: ridge, project: 256}
seeds: [0, 1, 2]
controls: [bag_of_words]
transfer:
  - {from: english, to: spanish}
  - {from: spanish, to: english}
keep_predictions: true
figures:
  width: page
  labels:
    mbert: Multilingual BERT
    bert: English BERT
    english: English POS
    spanish: Spanish POS
    sick_relatedness: SICK relatedness
