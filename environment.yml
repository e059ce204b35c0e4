# The toolchain that ./dev installs into .toolchain/.
name: hopsum
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Compilers and build tools. The sysroot is the oldest glibc that the programs run on.
  - gxx_linux-64=14.4
  - sysroot_linux-64=2.28
  - cmake=4.4
  - ninja=1.13
  - patchelf=0.19
  - python=3.11
  # CUDA
  - cuda-version=12.8
  - cuda-nvcc=12.8
  - cuda-cudart-dev=12.8
  - cuda-cccl=12.8
  - cuda-cuobjdump=12.8
  - cuda-nvdisasm=12.8
  # Libraries
  - libgrpc=1.83
  - libprotobuf=7.35
  - cli11=2.7
  - spdlog=1.17
  - nlohmann_json=3.12
  - indicators=2.3
  - libsqlite=3.54=*_10* # these builds do without ICU, which would add 15 MB to the archive and each wheel
  - prometheus-cpp=1.3
  - zlib=1.3
  - simdjson=4.6
  - libdeflate=1.26
  - zstd-static=1.5
  - openssl=3.6
  - libutf8proc=2.11
  - nanobind=2.12
  - aws-c-auth=1.0 # with it come AWS's libraries for HTTP and TLS
  - aws-checksums=1.0
  # Tests and benchmarks
  - gtest=1.17
  - gmock=1.17
  - benchmark=1.9
  - grpcurl=1.9
  - hashdeep=4.4
  - rhash=1.4
  - minio-server=2025.01
  - rclone=1.73
  - rsync=3.4
  - gxx_impl_linux-aarch64=14
  - sysroot_linux-aarch64=2.28
  - qemu-execve-aarch64=10.2
  # Linters
  - clang-tools=22.1
  - clang-22=22.1 # its own headers, and precompiled ones, for clang-tidy
  - buf=1.66
  - shellcheck=0.11
  - ruff=0.16
  - mypy=2.3
