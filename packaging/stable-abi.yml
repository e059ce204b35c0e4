# The Python whose headers ./dev package builds against, for the wheel that serves it and all later versions.
name: hopsum-stable-abi
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
