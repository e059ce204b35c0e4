# PyTorch for the Python tests, which scripts/python-env installs. PyPI's build would bring gigabytes of CUDA libraries.
name: hopsum-pytorch
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytorch=2.13=cpu_generic*
