# conda env create --file environment.yml, from this folder.
name: chainsdask
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - pip:
      - .[parquet]
