# Cross-compiles for 64-bit Arm, with the compiler that CXX names.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
