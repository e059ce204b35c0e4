// Watches and breaks the product's calls to CUDA, which the linker sends here with --wrap.
#pragma once

#include <atomic>
#include <cstdint>

namespace hopsum::test {

inline std::atomic<uint32_t> selected_gpus = 0;  // a bit for each; selecting one makes a context on it
inline std::atomic<bool> freeing_fails = false;
inline std::atomic<unsigned> device_frees = 0;

}  // namespace hopsum::test
