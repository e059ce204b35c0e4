// One message in memory: each function, on each back end, at each size.
#include <fmt/format.h>

#include "core/kernel.h"
#include "core/sponges.h"
#include "hopsum/cuda.h"
#include "product/gpu_data.h"
#include "product/gpu_limit.h"

namespace hopsum::bench {
namespace {

constexpr uint64_t kKiB = 1024, kMiB = kKiB * kKiB, kGiB = kKiB * kMiB;
constexpr uint64_t kCachedSize = 320 * kKiB;  // fits in a core's own cache
constexpr uint64_t kSizes[] = {64,       kKiB,      8 * kKiB,  16 * kKiB,  64 * kKiB, 256 * kKiB, kMiB,
                               4 * kMiB, 16 * kMiB, 64 * kMiB, 256 * kMiB, kGiB,      4 * kGiB};

// The digest of `data`, repeated to a length of `size` bytes.
Bytes digest_on(const CpuKernel& kernel, const Algorithm& algorithm, ByteView data, uint64_t size) {
  Hasher hasher(algorithm, kernel);
  for (; size > data.size(); size -= data.size()) hasher.absorb(data);
  hasher.finish_with(data.first(size));
  Bytes digest(algorithm.default_length);
  hasher.squeeze(digest);
  return digest;
}

Ceiling measure_leaves(Bench& bench, const std::string& stage, const CpuKernel& kernel, const Algorithm& algorithm) {
  const ByteView leaves = ByteView(bench.data).first(kCachedSize);
  Bytes cvs(leaves.size() / kChunkSize * algorithm.cv_size);
  return bench.measure_ceiling(stage, leaves.size(), [&] { hash_leaves_on(kernel, algorithm, leaves, cvs.data()); });
}

class FunctionBench {
 public:
  FunctionBench(Bench& bench, const Algorithm& algorithm, GpuData* gpu_data, cuda::DeviceHasher* device_hasher)
      : bench_(bench),
        algorithm_(algorithm),
        parameters_{algorithm},
        tag_(algorithm.tag),
        gpu_data_(gpu_data),
        device_hasher_(device_hasher) {
    const ByteView cached = ByteView(bench.data).first(kCachedSize);
    Algorithm sponge = algorithm;
    sponge.construction = Construction::kSponge;
    for (const CpuKernel* kernel : cpu_kernels()) {
      sponges_.push_back(bench.measure_ceiling(fmt::format("{} one sponge, {}", tag_, kernel->name), cached.size(),
                                               [&] { Hasher(sponge, *kernel).finish_with(cached); }));
    }
    if (!algorithm.is_tree()) return;

    const uint64_t leaf_to_cv = kChunkSize / algorithm.cv_size;
    final_node_ = {fmt::format("final node ({} x one sponge)", leaf_to_cv), leaf_to_cv * sponges_[0].rate};
    for (const CpuKernel* kernel : cpu_kernels())
      leaves_.push_back(measure_leaves(bench, fmt::format("{} leaves, {}", tag_, kernel->name), *kernel, algorithm));
    const uint64_t size = gpu_data != nullptr ? gpu_data->on_device().size() : 0;
    gpu_leaves_ = bench.measure_ceiling(
        tag_ + " GPU leaf kernel", size,
        size == 0 ? nullptr : std::function<void()>([&] { gpu_data->run_leaf_kernel(algorithm); }),
        size == 0 ? Ceiling() : logic_units_limit(algorithm));
  }

  void measure(uint64_t size) {
    // A single thread's rate is flat long before the largest sizes.
    const uint64_t slow_limit = bench_.settings.quick ? kMiB : 16 * kMiB;
    if (size > slow_limit && (!algorithm_.is_tree() || (bench_.settings.quick && algorithm_ != kKt128))) return;
    const ByteView message = ByteView(bench_.data).first(size);
    std::vector<Contender> contenders;
    for (size_t index = 0; index < cpu_kernels().size(); ++index) {
      const CpuKernel& kernel = *cpu_kernels()[index];
      if (!bench_.settings.every_figure || size > (index == 0 ? kGiB : slow_limit)) continue;
      contenders.push_back(
          {kernel.name,
           [&, size] { return digest_on(kernel, algorithm_, message, size); },
           {leaves_.empty() || sponges_[index].rate > leaves_[index].rate ? sponges_[index] : leaves_[index]}});
    }
    if (algorithm_.is_tree()) {
      const Ceiling cores{fmt::format("{} cores", bench_.threads), bench_.threads * leaves_[0].rate};
      const Ceiling both{"cores and bus", cores.rate + bench_.pinned_copy.rate};
      if (algorithm_ == kKt128 && size <= kGiB) {
        contenders.push_back({kOneThread, [&] { return one_thread_.hash(message).digest; }, {leaves_[0]}});
      }
      contenders.push_back(
          {kAllCores, [&] { return bench_.all_cores.hash(message, parameters_).digest; }, {cores, final_node_}});
      contenders.push_back({kAuto,
                            [&] { return bench_.automatic.hash(message, parameters_).digest; },
                            {bench_.has_gpu() ? both : cores, final_node_}});
      contenders.push_back({kFromPageable,
                            bench_.on_gpu([&] { return bench_.gpu->hash(message, parameters_).digest; }),
                            {bench_.pinned_copy, final_node_}});
      contenders.push_back({kFromPinned, from(&GpuData::pinned, size), {bench_.pinned_copy, gpu_leaves_, final_node_}});
      contenders.push_back({kFromDevice, from(&GpuData::on_device, size), {gpu_leaves_, final_node_}});
    }
    bench_.compare(tag_, size, size,
                   digest_on(size <= slow_limit ? *cpu_kernels().back() : best_cpu_kernel(), algorithm_, message, size),
                   contenders);
  }

  // Measures a message on the GPU that is larger than the host's test data, and then the tensors.
  void measure_on_device_alone(uint64_t size) {
    const std::function<Bytes()> run = from(&GpuData::on_device, size);
    bench_.compare(tag_, size, size, run ? digest_on(best_cpu_kernel(), algorithm_, bench_.data, size) : Bytes(),
                   {{kFromDevice, run, {gpu_leaves_, final_node_}}});
    measure_tensors(bench_, gpu_data_, device_hasher_, gpu_leaves_);
  }

 private:
  std::function<Bytes()> from(ByteView (GpuData::*memory)() const, uint64_t size) const {
    if (gpu_data_ == nullptr || (gpu_data_->*memory)().size() < size) return nullptr;
    return [this, data = (gpu_data_->*memory)().data(), size] {
      return device_hasher_->hash(data, size, nullptr, parameters_).digest;
    };
  }

  Bench& bench_;
  const Algorithm& algorithm_;
  const Parameters parameters_;
  const std::string tag_;
  GpuData* gpu_data_;
  cuda::DeviceHasher* device_hasher_;
  Engine one_thread_{{.backend = Backend::kCpu, .threads = 1}};
  Ceiling final_node_, gpu_leaves_;
  std::vector<Ceiling> sponges_, leaves_;
};

}  // namespace

void measure_common_ceilings(Bench& bench) {
  bench.one_core = measure_leaves(bench, "one core's leaves", best_cpu_kernel(), kKt128);
  const ByteView data = ByteView(bench.data).first(std::min<size_t>(bench.data.size(), 256 * kMiB));
  const std::unique_ptr<GpuData> gpu_data = bench.has_gpu() ? GpuData::make(data, data.size()) : nullptr;
  bench.pinned_copy = bench.measure_ceiling("pinned copy", gpu_data ? gpu_data->pinned().size() : 0,
                                            gpu_data ? std::function<void()>([&] { gpu_data->copy_in(); }) : nullptr);
}

void measure_messages(Bench& bench) {
  const uint64_t device_size = 4 * bench.data.size();
  const std::unique_ptr<GpuData> gpu_data = bench.has_gpu() ? GpuData::make(bench.data, device_size) : nullptr;
  const std::unique_ptr<cuda::DeviceHasher> device_hasher = gpu_data ? std::make_unique<cuda::DeviceHasher>() : nullptr;
  for (const Algorithm& algorithm : kAlgorithms) {
    if (!algorithm.runs_on_gpus() || (algorithm != kKt128 && !bench.settings.every_figure)) continue;
    FunctionBench function(bench, algorithm, gpu_data.get(), device_hasher.get());
    for (const uint64_t size : kSizes) {
      if (size <= bench.data.size()) function.measure(size);
    }
    if (algorithm == kKt128) function.measure_on_device_alone(device_size);
  }
}

}  // namespace hopsum::bench
