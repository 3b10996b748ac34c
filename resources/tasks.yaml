# The task catalogue. blimp.tsv lists each BLiMP paradigm with its phenomenon and SHA-256.
# No data ships with probesweep: files come from their owners, or from the folder named by PROBESWEEP_DATA.
sources:
  # Warstadt et al. 2020, CC-BY 4.0
  blimp:
    url: https://raw.githubusercontent.com/alexwarstadt/blimp/3e56b06fcabca9b30822fc66435fca6b1aa40bb1/data/{paradigm}.jsonl
    pairs: 1000
  # Annamoradnejad and Zoghi 2024, MIT. It stands in for the paper's Kaggle file, which needs a login.
  humor:
    path: humor/dev.csv
    url: https://raw.githubusercontent.com/Moradnejad/ColBERT-Using-BERT-Sentence-Embedding-for-Humor-Detection/1cb05ec1476e0fb21f1a624957dbc49b8388fc23/Data/dev.csv
    sha256: abe1435643d449c5ee6fe5ca3b18e0137bdf923330564deadc1102b4e56a20c0
    rows_per_class: 2000
  # The Hewlett Foundation, scored by its human raters. No open licence, so it is never downloaded.
  asap:
    paths: [asap/train_rel_2.tsv, asap/train.tsv]
    url: https://www.kaggle.com/competitions/asap-sas/data

# Each inner list is a pool of paradigms. `pairs` is a fixed sample from each pool; without it, all are used.
blimp_tasks:
  causative:
    pools: [[causative]]
  coordinate_structures:
    pools: [[coordinate_structure_constraint_complex_left_branch, coordinate_structure_constraint_object_extraction]]
  passive:
    pools: [[passive_1, passive_2]]
  mix:
    pairs: 500
    pools:
      - [determiner_noun_agreement_1, determiner_noun_agreement_2]
      - [distractor_agreement_relational_noun, distractor_agreement_relative_clause]
      - [irregular_plural_subject_verb_agreement_1, irregular_plural_subject_verb_agreement_2]
      - [regular_plural_subject_verb_agreement_1, regular_plural_subject_verb_agreement_2]
