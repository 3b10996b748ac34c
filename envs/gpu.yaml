# For the jobs that read weights, under `snakemake --sdm conda`. The versions are those of requirements.lock.
# Conda picks a CUDA build of PyTorch where it sees a driver. On a login node without one, set CONDA_OVERRIDE_CUDA to
# the version that nvidia-smi shows on the GPU nodes.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - numpy=2.4.6
  - pytorch=2.13.0
  - pip
  - pip:
      - accelerate==1.16.0
      - concept-erasure==0.2.4
      - huggingface_hub==2.8.0
      - peft==0.22.0
      - protobuf==7.37.1
      - pydantic==2.14.4
      - pyyaml==6.0.5
      - regex==2026.12.23
      - safetensors==0.8.0
      - sentencepiece==0.2.3
      - tenacity==9.2.1
      - tokenizers==0.23.3
      - transformers==5.27.1
