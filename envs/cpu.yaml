# For tasks, probes, tables and figures under `snakemake --sdm conda`. None of them needs torch.
# The versions are those of requirements.lock. conda-forge gets releases later, so most come from pip.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - numpy=2.4.6
  - scipy=1.17.1
  - pip
  - pip:
      - chardet==7.8.0
      - clevercsv==0.8.5
      - conllu==6.1.1
      - huggingface_hub==2.8.0
      - jinja2==3.1.6
      - matplotlib==3.11.2
      - numba==0.68.1
      - pandas==3.1.2
      - plotly==7.3.0
      - pooch==1.9.0
      - pyarrow==27.0.0
      - pydantic==2.14.4
      - pyyaml==6.0.5
      - regex==2026.12.23
      - ruamel.yaml==0.19.1
      - safetensors==0.8.0
      - scikit-learn==1.9.1
      - seaborn==0.13.2
      - tabulate==0.10.0
      - tenacity==9.2.1
      - threadpoolctl==3.8.0
      - xopen==2.1.0
