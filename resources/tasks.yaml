# The task catalogue. blimp.tsv lists each BLiMP paradigm with its phenomenon and SHA-256.
# No data ships with probesweep: files come from their owners, or from the folder named by PROBESWEEP_DATA.
sources:
  # Warstadt et al. 2020, CC-BY 4.0
  blimp:
    url: https://raw.githubusercontent.com/alexwarstadt/blimp/3e56b06fcabca9b30822fc66435fca6b1aa40bb1/data/{paradigm}.jsonl
    pairs: 1000
    tokens_per_row: 7  # once prefixes are shared
  # Annamoradnejad and Zoghi 2024, MIT. It stands in for the paper's Kaggle file, which needs a login.
  humor:
    path: humor/dev.csv
    url: https://raw.githubusercontent.com/Moradnejad/ColBERT-Using-BERT-Sentence-Embedding-for-Humor-Detection/1cb05ec1476e0fb21f1a624957dbc49b8388fc23/Data/dev.csv
    sha256: abe1435643d449c5ee6fe5ca3b18e0137bdf923330564deadc1102b4e56a20c0
    rows_per_class: 2000
    tokens_per_row: 15
  # The Hewlett Foundation, scored by its human raters. No open licence, so it is never downloaded.
  asap:
    paths: [asap/train_rel_2.tsv, asap/train.tsv]
    url: https://www.kaggle.com/competitions/asap-sas/data
  # Arora, Jurafsky and Potts 2024, MIT. The revision fixes the files, so they need no checksums.
  causalgym:
    address: hf://datasets/aryaman/causalgym@95349c3/{split}.json
    keys: {base: base, source: src, base_next: base_label, source_next: src_label, label: base_type}
    tasks:
      [agr_gender, agr_sv_num_subj-relc, agr_sv_num_obj-relc, agr_sv_num_pp, agr_refl_num_subj-relc,
       agr_refl_num_obj-relc, agr_refl_num_pp, npi_any_subj-relc, npi_any_obj-relc, npi_ever_subj-relc,
       npi_ever_obj-relc, garden_mvrr, garden_mvrr_mod, garden_npz_obj, garden_npz_obj_mod, garden_npz_v-trans,
       garden_npz_v-trans_mod, gss_subord, gss_subord_subj-relc, gss_subord_obj-relc, gss_subord_pp, cleft, cleft_mod,
       filler_gap_embed_3, filler_gap_embed_4, filler_gap_hierarchy, filler_gap_obj, filler_gap_pp, filler_gap_subj]
  # Silveira et al. 2014 and the Universal Dependencies contributors, CC BY-SA 4.0
  ud:
    url: https://raw.githubusercontent.com/UniversalDependencies/UD_English-EWT/15d613d8447b3478787d4c278730a1e48a945efb/
    sha256:
      en_ewt-ud-dev.conllu: 531a54ff90d6ab12201c5a50c3e78e6ddac4de69abc4bce5d275d3cd29efe2b6
      en_ewt-ud-test.conllu: e266e515a0a7547657ed3d90d9ba46487d6bd251f27ad4269d4e8a427c8555cd
      en_ewt-ud-train.conllu: 3fb78e2b55482c8ee00caa653af436c88c9e5bc9a73ce26e4ae3ddc79d2b7e7b
  # The Parallel Universal Dependencies contributors, CC BY-SA 3.0
  pud:
    folder: ud
    url: https://raw.githubusercontent.com/UniversalDependencies/UD_Spanish-PUD/818a82b8628c9cbec78750c7e83ccba34b9ce22b/
    sha256:
      es_pud-ud-test.conllu: 48a7b5c7f409100b24eba90c7397e01f6fecaaf3207315a9a1bda029f77e98d3
  # Derczynski et al. 2017, CC BY 4.0
  wnut17:
    url: https://raw.githubusercontent.com/leondz/emerging_entities_17/e52a2d2a71ac1a051ca2d532eef28653c5c02603/
    sha256:
      emerging.dev.conll: e053b752b8155113ca66e7db08af5f2f5f43ab993694e4774f1ec5bad42312d8
      emerging.test.annotated: 2aa79b764e56ec9264a1b30fdd9b70195bd00ff400b62edd8f399d5f13c178f0
      wnut17train.conll: 731820e13f71af324c6b55a1575ec2ce59fbaa2a0806f8f0400b98d56cd6a7a5
  # The authors of the learning-trajectories paper, Apache-2.0
  figurative:
    url: https://raw.githubusercontent.com/nicolarici/learning-trajectories/bc1c6061d56673eea269061442bec9818d5e4d67/datasets/
    sha256:
      hyperbole.jsonl: d0db5a7c55b92f6c5b6315567d4dffafb217c4b1b1e949d04177bba54d0c424e
      metaphor.jsonl: a00893ae140810869c6e7a6743c92a5c8dbf9b13c14eb7bdd47dc63514c5d5d2
      oxymoron.jsonl: 7833d76542a5589eb1dc817c50ba3ab8659738f0f0587980de8075e44317b20c
      pleonasm.jsonl: 5764ca8957e15b1f923e772045b19ee461d35a796336eafde4eceb7a7aaf81e7
  # Marelli et al. 2014, CC BY-NC-SA 3.0
  sick:
    url: https://raw.githubusercontent.com/brmson/dataset-sts/e1d3375f5b3bc24f21aa4e46f96eb379e9fc1081/data/sts/sick2014/
    sha256:
      SICK_test_annotated.txt: 2b8aa806658d6fc23c6824c83776c2d4fee7556000817b5ec0f982861413b7d0
      SICK_train.txt: 266cf8047149bd1d68138dd30439f3122bff30069740ac6705bb6197d9f1b48e
      SICK_trial.txt: 5a88cfb62f8c6bd2a3cce0f2421ba2cb8c2be5ab4a800f6f01e2c64aafb7db56
  # Huebner et al. 2021, MIT. Each ungrammatical sentence stands on the line before its twin.
  zorro:
    url: https://raw.githubusercontent.com/phueb/Zorro/687ba433e91a3815e8204a8fc0cf0577303b1660/sentences/babyberta/
    pairs: 2000
    tokens_per_row: 7
    sha256:
      agreement_determiner_noun-across_1_adjective.txt: 6b766cba666910897b4781ade45b1cc66761268a474e2332e0daa5b4ade4fe79
      agreement_determiner_noun-between_neighbors.txt: 3c714bab3455e9e4915c246b1c6d4861a650acb769fc3b4839c69ba894fec5b2
      agreement_subject_verb-across_prepositional_phrase.txt: bef90373f26b76e8bb8aed99ac6f03ce46328120fc1a35c26cfde1fd47c150c1
      agreement_subject_verb-across_relative_clause.txt: 2933b97d6812011d993f438b3d75d5394f39043b552847a78b94e59165945d2c
      agreement_subject_verb-in_question_with_aux.txt: 95e264cc02cab96b27e0bcfa40dcbe32d9ddc97d481dc638e45847a2f898662e
      agreement_subject_verb-in_simple_question.txt: ddc8b0b3e417021cf560d871ad717b9b3bbd4f580ac07438737b7bda1b11cae4
      anaphor_agreement-pronoun_gender.txt: c5f21030475f37f847c090d56e26e2d32530e4ca7e55ba3c02f62a8d38c16d72
      argument_structure-dropped_argument.txt: 77b79e08e9018f404a5319a6bdc788edf465ae324c380c1d42c0730b52b4d37f
      argument_structure-swapped_arguments.txt: 0a7907d468a15cbfe0d30fa9d8ce3bb4c30ca9f63966f9cc9fd24f4cfeed09d9
      argument_structure-transitive.txt: c4e362226d927591573abc546326ca0e4053255e4b2aa0090e09a257c09fcaa3
      binding-principle_a.txt: 6fcf1c1a7ba111ecf977e8d7d0331bb770dc06f02c583c3243ee161b8b9b23f8
      case-subjective_pronoun.txt: 742776364f52edc3d876fb9bc9bb4cde7614cab6f669bfc5369271094727f8a2
      ellipsis-n_bar.txt: 9a6f08e310d9885361aefccb9c00d6a9bdec119ad1a132438ec2bfe6e023ef63
      filler-gap-wh_question_object.txt: d71d8dd2e59c278139118c174b88f6e9b31f425ed12ffe9184473c59bb90161c
      filler-gap-wh_question_subject.txt: 2bc857ae020ef26b320f9e01f37ad7c43334faf4cb816503625227bb1f2b6dd7
      irregular-verb.txt: bdd5c4a10ed981db4080004a07f998a60c55a5ebfaf0db2f834ca507c6674f40
      island-effects-adjunct_island.txt: 8eced9ad55772dd6f4a37c91912f420adbe8567fa03394bdd3e720e93b1984db
      island-effects-coordinate_structure_constraint.txt: 138d2d374086e4ff2a3148e160b0bc1a30993289b1f0cdaf3c632fe6194b128d
      local_attractor-in_question_with_aux.txt: bbe12dd4f83688718c88de71fde36c97cd17af764f35ed59f345713d68fc40be
      npi_licensing-matrix_question.txt: 6f55dd4f06977f6c9af16dabbfa922993d315a84eed2c6da78d023638069a5da
      npi_licensing-only_npi_licensor.txt: 72e5893369ee5e7bad0e97e9f769bcc830e6ac652369807f83a11cc4b1361ea4
      quantifiers-existential_there.txt: 4251efa4448f82de3a59558dba4d76cb29868572cbafdf3caa10b8c433aa072c
      quantifiers-superlative.txt: 3be3cc13ce50314a085b4ccbb7e92742cae797b0ec7423a28605388d6adea559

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

# These are read like a task with `file` and these `keys`. Their labels and sizes are stated, so that planning needs no data.
# `vectors` counts spans, and `tokens` is an estimate.
file_tasks:
  ewt_upos:
    source: ud
    file: {train: en_ewt-ud-train.conllu, dev: en_ewt-ud-dev.conllu, test: en_ewt-ud-test.conllu}
    keys: {label: upos}
    labels: &upos [ADJ, ADP, ADV, AUX, CCONJ, DET, INTJ, NOUN, NUM, PART, PRON, PROPN, PUNCT, SCONJ, SYM, VERB, X]
    whole: {rows: 254818, classes: 17, vectors: 254818, tokens: 310000}
    train: {rows: 204577, classes: 17, vectors: 204577, tokens: 249000}
    dev: {rows: 25147, classes: 17, vectors: 25147, tokens: 31000}
    test: {rows: 25094, classes: 17, vectors: 25094, tokens: 31000}
  es_pud_upos:
    source: pud
    file: es_pud-ud-test.conllu
    keys: {label: upos}
    labels: *upos
    whole: {rows: 23283, classes: 17, vectors: 23283, tokens: 31000}
  ewt_deprel:
    source: ud
    file: {train: en_ewt-ud-train.conllu, dev: en_ewt-ud-dev.conllu, test: en_ewt-ud-test.conllu}
    keys: {label: deprel}
    labels:
      [acl, "acl:relcl", advcl, "advcl:relcl", advmod, amod, appos, aux, "aux:pass", case, cc, "cc:preconj", ccomp,
       compound, "compound:prt", conj, cop, csubj, "csubj:outer", "csubj:pass", dep, det, "det:predet", discourse,
       dislocated, expl, fixed, flat, goeswith, iobj, list, mark, nmod, "nmod:desc", "nmod:poss", "nmod:unmarked", nsubj,
       "nsubj:outer", "nsubj:pass", nummod, obj, obl, "obl:agent", "obl:unmarked", orphan, parataxis, punct, reparandum,
       vocative, xcomp]
    whole: {rows: 238196, classes: 50, vectors: 254818, tokens: 310000}
    train: {rows: 192033, classes: 50, vectors: 204577, tokens: 249000}
    dev: {rows: 23146, classes: 48, vectors: 25147, tokens: 31000}
    test: {rows: 23017, classes: 48, vectors: 25094, tokens: 31000}
  wnut17:
    source: wnut17
    file: {train: wnut17train.conll, dev: emerging.dev.conll, test: emerging.test.annotated}
    keys: {format: tokens, label: 2}
    labels: [corporation, creative-work, group, location, person, product]
    whole: {rows: 3890, classes: 6, vectors: 3890, tokens: 64000}
    train: {rows: 1975, classes: 6, vectors: 1975, tokens: 34000}
    dev: {rows: 836, classes: 6, vectors: 836, tokens: 12000}
    test: {rows: 1079, classes: 6, vectors: 1079, tokens: 18000}
  metaphor:
    source: figurative
    file: metaphor.jsonl
    keys: {text: text, label: label, span: span, span_unit: words}
    labels: ["0", "1"]
    whole: {rows: 1600, classes: 2, vectors: 1600, tokens: 61000}
  hyperbole:
    source: figurative
    file: hyperbole.jsonl
    keys: {text: text, label: label, span: span, span_unit: words}
    labels: ["0", "1"]
    whole: {rows: 1396, classes: 2, vectors: 1396, tokens: 17000}
  oxymoron:
    source: figurative
    file: oxymoron.jsonl
    keys: {text: text, label: label, span: span, span_unit: words}
    labels: ["0", "1"]
    warnings:
      - 4 rows whose span lies outside the text are left out (lines 881, 967, 1484 and 1491).
    whole: {rows: 1580, classes: 2, vectors: 1580, tokens: 39000}
  pleonasm:
    source: figurative
    file: pleonasm.jsonl
    keys: {text: text, label: label, span: span, span_unit: words}
    labels: ["0", "1"]
    warnings:
      - 5 rows whose span is empty are left out (lines 21, 716, 1315, 2141 and 2780).
    whole: {rows: 2997, classes: 2, vectors: 2997, tokens: 91000}
  sick:
    source: sick
    file: {train: SICK_train.txt, dev: SICK_trial.txt, test: SICK_test_annotated.txt}
    keys: {text: sentence_A, text_pair: sentence_B, label: entailment_judgment}
    labels: [CONTRADICTION, ENTAILMENT, NEUTRAL]
    whole: {rows: 9927, classes: 3, tokens: 229000}
    train: {rows: 4500, classes: 3, tokens: 104000}
    dev: {rows: 500, classes: 3, tokens: 12000}
    test: {rows: 4927, classes: 3, tokens: 114000}
  sick_relatedness:
    source: sick
    file: {train: SICK_train.txt, dev: SICK_trial.txt, test: SICK_test_annotated.txt}
    keys: {text: sentence_A, text_pair: sentence_B, value: relatedness_score}
    labels: []
    whole: {rows: 9927, classes: 0, tokens: 229000}
    train: {rows: 4500, classes: 0, tokens: 104000}
    dev: {rows: 500, classes: 0, tokens: 12000}
    test: {rows: 4927, classes: 0, tokens: 114000}
