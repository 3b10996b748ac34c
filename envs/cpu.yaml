# For `probe` jobs under `snakemake --sdm conda`. They need no torch.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - numba=0.68.0
  - numpy=2.4.6
  - pyarrow=25.0.0
  - pydantic=2.14.1
  - pyyaml=6.0.3
  - safetensors=0.8.0
  - scikit-learn=1.9.1
  - threadpoolctl=3.7.0
