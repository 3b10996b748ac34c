# For probes, downloads, tables and figures under `snakemake --sdm conda`. None of them needs torch.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - chardet=7.4.3
  - conllu=6.0.0
  - huggingface_hub=1.32.0
  - jinja2=3.1.6
  - matplotlib-base=3.11.2
  - numba=0.68.0
  - numpy=2.4.6
  - pandas=3.0.6
  - plotly=7.1.0
  - pooch=1.9.0
  - pyarrow=25.0.0
  - pydantic=2.14.1
  - pyyaml=6.0.3
  - ruamel.yaml=0.19.1
  - safetensors=0.8.0
  - scikit-learn=1.9.1
  - scipy=1.17.1
  - seaborn-base=0.13.2
  - tabulate=0.10.0
  - tenacity=9.1.4
  - threadpoolctl=3.7.0
  - xopen=2.1.0
  - pip
  - pip:
      - clevercsv==0.8.5
