#include "checksums/openssl.h"

#include <dlfcn.h>

#include <atomic>

namespace hopsum::checksums {
namespace {

using Update = int (*)(void* context, const void* data, size_t size);

// It is loaded and not linked, since the core library needs nothing else and loading takes a millisecond or two.
std::array<Update, kFunctionCount> load_updates() {
  constexpr const char* kNames[] = {"MD5_Update", "SHA1_Update", "SHA256_Update", "SHA512_Update"};
  std::array<Update, kFunctionCount> updates{};
  void* library = dlopen("libcrypto.so.3", RTLD_LAZY);
  for (size_t index = 0; library != nullptr && index < updates.size(); ++index)
    updates[index] = reinterpret_cast<Update>(dlsym(library, kNames[index]));
  return updates;
}

}  // namespace

bool compress_with_openssl(Function function, std::span<uint8_t> state, std::span<const uint8_t> blocks) {
  constexpr uint64_t kWorthLoading = uint64_t{1} << 20;
  static std::atomic<uint64_t> bytes_so_far = 0;
  if (bytes_so_far < kWorthLoading && bytes_so_far.fetch_add(blocks.size()) + blocks.size() < kWorthLoading)
    return false;
  static const std::array<Update, kFunctionCount> kUpdates = load_updates();
  if (kUpdates[function] == nullptr) return false;
  // Each of OpenSSL's public structs starts with the state. Zeros after it say that no partial block is waiting.
  alignas(8) std::array<uint8_t, 256> context{};
  std::ranges::copy(state, context.begin());
  kUpdates[function](context.data(), blocks.data(), blocks.size());
  std::copy_n(context.begin(), state.size(), state.begin());
  return true;
}

}  // namespace hopsum::checksums
