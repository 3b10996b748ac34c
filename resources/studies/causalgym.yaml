# Is a feature that a probe can read also used? These are the ten CausalGym tasks whose two sentences always have the
# same number of Pythia's tokens, so that their log-odds can be compared with the paper's.
name: causalgym
models:
  - {name: pythia-70m, source: EleutherAI/pythia-70m}
  - {name: pythia-160m, source: EleutherAI/pythia-160m}
tasks:
  - causalgym_npi_any_subj-relc
  - causalgym_npi_any_obj-relc
  - causalgym_npi_ever_subj-relc
  - causalgym_npi_ever_obj-relc
  - causalgym_filler_gap_obj
  - causalgym_filler_gap_subj
  - causalgym_filler_gap_pp
  - causalgym_filler_gap_hierarchy
  - causalgym_filler_gap_embed_3
  - causalgym_filler_gap_embed_4
probes: [logistic]
controls: [untrained]
analyses: [interchange, induction]
