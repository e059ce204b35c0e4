// A model's weights: 291 messages from 8 KB to 1 GB.
#include "input/buffer.h"
#include "product/gpu_data.h"

namespace hopsum::bench {
namespace {

// The tensor sizes of Llama 3 8B, with 16-bit weights.
std::vector<uint64_t> tensor_sizes() {
  constexpr uint64_t kRow = 2 * 4096;
  std::vector<uint64_t> sizes{128'256 * kRow, 128'256 * kRow, kRow};
  for (int layer = 0; layer < 32; ++layer) {
    for (const uint64_t rows : {4096, 1024, 1024, 4096, 14'336, 14'336, 14'336, 1, 1}) sizes.push_back(rows * kRow);
  }
  return sizes;
}

// Small messages that are not adjacent in memory, like a model's biases and scales.
void measure_small_messages(Bench& bench, const GpuData* gpu_data, cuda::DeviceHasher* hasher,
                            const Ceiling& leaf_kernel) {
  constexpr size_t kSize = 4096, kSpacing = kSize + 512;
  const size_t count = std::min<size_t>(50'000, bench.data.size() / kSpacing);
  std::vector<ByteView> on_host, on_device;
  for (size_t index = 0; index < count; ++index) {
    on_host.push_back(ByteView(bench.data).subspan(index * kSpacing, kSize));
    if (gpu_data != nullptr) on_device.push_back(gpu_data->on_device().subspan(index * kSpacing, kSize));
  }
  bench.compare("Small messages that lie apart", kSize, count * kSize, hash_batch(on_host),
                {{kFromDevice, bench.on_gpu([&] { return hasher->hash_batch(on_device).digest; }), {leaf_kernel}}});
}

}  // namespace

// The tensors are laid out over the test data, of which the GPU holds four copies. They are scaled down if the test
// data is under 4 GiB.
void measure_tensors(Bench& bench, const GpuData* gpu_data, cuda::DeviceHasher* hasher, const Ceiling& leaf_kernel) {
  const uint64_t period = bench.data.size();
  const uint64_t room = gpu_data != nullptr ? gpu_data->on_device().size() : 4 * period;
  const uint64_t shrink = std::max<uint64_t>(1, (uint64_t{16} << 30) / room);
  std::vector<ByteView> on_host, on_device;
  uint64_t offset = 0, total = 0;
  for (const uint64_t full_size : tensor_sizes()) {
    const uint64_t size = full_size / shrink;
    if (offset % period + size > period) offset = round_up(offset, period);
    on_host.push_back(ByteView(bench.data).subspan(offset % period, size));
    if (gpu_data != nullptr) on_device.push_back(gpu_data->on_device().subspan(offset, size));
    offset = round_up(offset + size, 16);
    total += size;
  }
  const auto one_by_one = [&] {
    Bytes digests;
    for (const ByteView tensor : on_device)
      std::ranges::copy(hasher->hash(tensor.data(), tensor.size()).digest, std::back_inserter(digests));
    return digests;
  };
  bench.compare(kTensors, total, total, hash_batch(on_host),
                {{kAllCores,
                  [&] { return bench.all_cores.hash_batch(on_host).digest; },
                  {{"hashing on all cores", bench.threads * bench.one_core.rate}}},
                 {"GPU, a call for each", bench.on_gpu(one_by_one), {leaf_kernel}},
                 {kFromDevice, bench.on_gpu([&] { return hasher->hash_batch(on_device).digest; }), {leaf_kernel}}});
  measure_small_messages(bench, gpu_data, hasher, leaf_kernel);
}

}  // namespace hopsum::bench
