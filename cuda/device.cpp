#include <atomic>
#include <mutex>

#include "driver_version.h"
#include "hopsum/cuda.h"
#include "kernel_tuning.h"
#include "queue.h"
#include "resources.h"

namespace hopsum::cuda {
namespace {

class CudaDevice : public Device {
 public:
  CudaDevice(int ordinal, std::string description) : ordinal_(ordinal), description_(std::move(description)) {}

  int ordinal() const override { return ordinal_; }

  std::string description() const override {
    return is_tuned_ ? description_ + "; leaf kernel with " + describe(leaf_kernel_) : description_;
  }

  void enter() override { enter_device(ordinal_); }

  std::unique_ptr<DeviceQueue> open_queue(MutableBytes staging) override {
    if (const std::lock_guard lock(tuning_); !is_tuned_) {
      load_kernels();
      leaf_kernel_ = fastest_leaf_kernel();
      is_tuned_ = true;
    }
    return make_queue(staging, leaf_kernel_);
  }

 private:
  int ordinal_;
  std::string description_;
  std::mutex tuning_;
  LeafKernel leaf_kernel_;
  std::atomic<bool> is_tuned_ = false;
};

}  // namespace

DeviceSurvey find_devices() {
  DeviceSurvey survey;
  try {
    int driver = 0;
    check(cudaDriverGetVersion(&driver), "asking for the driver's version");
    if (std::string why = why_driver_is_unfit(driver, CUDART_VERSION); !why.empty()) return {{}, std::move(why)};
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
