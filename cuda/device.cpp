#include <algorithm>
#include <cstring>

#include "core/batch_plan.h"
#include "hopsum/cuda.h"
#include "keccakp_kernel.h"
#include "kernel_body.h"
#include "resources.h"

namespace hopsum::cuda {
namespace {

class CudaQueue : public DeviceQueue {
 public:
  explicit CudaQueue(MutableBytes staging)
      : staging_(pin(staging)), input_(allocate_on_device(staging.size() + kOverread)) {
    output_.reserve(staging.size() / kChunkSize * kKt256.cv_size);
  }

  // A copy that was queued before a failure may still be reading the staging memory.
  ~CudaQueue() override { Releaser<cudaStreamSynchronize>()(stream_.get()); }

  ByteView hash_leaves(const Algorithm& algorithm, size_t count) override {
    copy_async(input_.get(), staging_.get(), count * kChunkSize, stream_.get());
    launch_leaves(algorithm, input_.get(), count, output_.device(), stream_.get());
    return fetch_output(count * algorithm.cv_size);
  }

  ByteView hash_messages(const Parameters& parameters, std::span<const uint32_t> lengths) override {
    const std::vector<ByteView> messages = unpack(input_.get(), lengths);
    const size_t size = messages.back().data() + messages.back().size() - input_.get();
    copy_async(input_.get(), staging_.get(), size, stream_.get());

    // Planning overlaps the copy.
    const size_t scratch_size = BatchPlan::scratch_size(parameters, messages);
    scratch_.reserve(scratch_size + kOverread);
    output_.reserve(messages.size() * parameters.length);
    plan_.plan(parameters, messages, scratch_.host(), scratch_.device(), output_.device());
    const std::span<const SpongeJob> leaves = plan_.leaves(), nodes = plan_.nodes();
    jobs_.reserve(leaves.size_bytes() + nodes.size_bytes());
    std::ranges::copy(nodes, std::ranges::copy(leaves, reinterpret_cast<SpongeJob*>(jobs_.host())).out);
    scratch_.upload(scratch_size, stream_.get());
    jobs_.upload(leaves.size_bytes() + nodes.size_bytes(), stream_.get());

    const auto* jobs = reinterpret_cast<const SpongeJob*>(jobs_.device());
    launch_sponges(parameters.algorithm, jobs, leaves.size(), stream_.get());
    launch_sponges(parameters.algorithm, jobs + leaves.size(), nodes.size(), stream_.get());
    return fetch_output(messages.size() * parameters.length);
  }

 private:
  ByteView fetch_output(size_t size) {
    output_.download(size, stream_.get());
    check(cudaEventRecord(done_.get(), stream_.get()), "recording an event");
    check(cudaEventSynchronize(done_.get()), "running a batch");
    return {output_.host(), size};
  }

  Stream stream_ = make_stream();
  Event done_ = make_event(cudaEventDisableTiming | cudaEventBlockingSync);  // spinning would take a core from hashing
  Registration staging_;
  DeviceMemory input_;
  Mirror output_, scratch_, jobs_;
  BatchPlan plan_;
};

class CudaDevice : public Device {
 public:
  CudaDevice(int ordinal, std::string description) : ordinal_(ordinal), description_(std::move(description)) {}

  std::string name() const override { return "gpu" + std::to_string(ordinal_); }
  std::string description() const override { return description_; }

  std::unique_ptr<DeviceQueue> open_queue(MutableBytes staging) override {
    check(cudaSetDevice(ordinal_), "selecting the GPU");
    return std::make_unique<CudaQueue>(staging);
  }

 private:
  int ordinal_;
  std::string description_;
};

std::string version_text(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

}  // namespace

DeviceSurvey find_devices() {
  DeviceSurvey survey;
  try {
    int driver = 0;
    check(cudaDriverGetVersion(&driver), "asking for the driver's version");
    if (driver == 0) return {{}, "no NVIDIA driver is installed"};
    if (driver / 1000 < CUDART_VERSION / 1000) {
      return {{},
              "the NVIDIA driver is too old: it supports CUDA " + version_text(driver) + ", and " +
                  version_text(CUDART_VERSION / 1000 * 1000) + " is needed"};
    }
    int count = 0;
    const cudaError_t code = cudaGetDeviceCount(&count);
    if (code == cudaErrorNoDevice || (code == cudaSuccess && count == 0)) return {{}, "no CUDA device is visible"};
    check(code, "counting GPUs");
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      cudaDeviceProp properties{};
      check(cudaGetDeviceProperties(&properties, ordinal), "asking for a GPU's properties");
      survey.devices.push_back(std::make_shared<CudaDevice>(
          ordinal, std::string(properties.name) + ", sm_" + std::to_string(10 * properties.major + properties.minor) +
                       ", " + std::to_string(properties.multiProcessorCount) + " SMs, " +
                       std::to_string(properties.totalGlobalMem >> 20) + " MiB"));
    }
  } catch (const Error& error) {
    if (survey.devices.empty()) survey.why_none = error.what();
  }
  return survey;
}

}  // namespace hopsum::cuda
