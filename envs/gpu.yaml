# For `extract` and `train` under `snakemake --sdm conda`. Conda picks a CUDA build of PyTorch where it sees a driver;
# on a login node without one, set CONDA_OVERRIDE_CUDA to the version that nvidia-smi shows on the GPU nodes.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - accelerate
  - numpy=2.4.6
  - peft=0.18.1
  - pip
  - protobuf
  - pydantic=2.14.1
  - pytorch=2.13.0
  - pyyaml=6.0.3
  - safetensors=0.8.0
  - sentencepiece=0.2.1
  - tenacity=9.1.4
  - transformers=5.17.0
  - pip:
      - concept-erasure==0.2.4
