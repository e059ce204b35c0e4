#include "product/gpu_data.h"

#ifdef HOPSUM_HAS_CUDA
#include <algorithm>

#include "../cuda/kernel_tuning.h"
#include "../cuda/mirror.h"

namespace hopsum::bench {
namespace {

class CudaData : public GpuData {
 public:
  CudaData(ByteView data, uint64_t wanted)
      : pinned_size_(data.size()), pinned_(cuda::allocate_pinned(data.size())), device_size_(wanted) {
    size_t free = 0, total = 0;
    cuda::check(cudaMemGetInfo(&free, &total), "asking for the GPU's memory");
    while (device_size_ > free / 4 * 3) device_size_ /= 2;
    device_ = cuda::allocate_on_device(device_size_);
    cvs_ = cuda::allocate_on_device(device_size_ / kChunkSize * kKt256.cv_size);
    std::vector<cuda::LeafBlock> blocks;
    cuda::append_blocks(blocks, kernel_, device_.get(), device_size_ / kChunkSize, 0);
    blocks_ = table_.send<cuda::LeafBlock>(blocks, stream_.get());
    std::ranges::copy(data, pinned_.get());
    for (uint64_t offset = 0; offset < device_size_; offset += data.size()) {
      cuda::copy_async(device_.get() + offset, pinned_.get(), std::min(data.size(), device_size_ - offset),
                       stream_.get());
    }
    wait();
  }

  ByteView on_device() const override { return {device_.get(), device_size_}; }
  ByteView pinned() const override { return {pinned_.get(), std::min(pinned_size_, device_size_)}; }

  void copy_in() override {
    cuda::copy_async(device_.get(), pinned_.get(), pinned().size(), stream_.get());
    wait();
  }

  void run_leaf_kernel(const Algorithm& algorithm) override {
    cuda::launch_leaves(algorithm, kernel_, blocks_, cvs_.get(), stream_.get());
    wait();
  }

 private:
  void wait() { cuda::check(cudaStreamSynchronize(stream_.get()), "waiting for the GPU"); }

  cuda::LeafKernel kernel_ = cuda::fastest_leaf_kernel();
  cuda::Stream stream_ = cuda::make_stream();
  size_t pinned_size_;
  cuda::PinnedMemory pinned_;
  size_t device_size_;
  cuda::DeviceMemory device_, cvs_;
  cuda::Mirror table_;
  std::span<const cuda::LeafBlock> blocks_;
};

}  // namespace

std::unique_ptr<GpuData> GpuData::make(ByteView data, uint64_t wanted_device_size) {
  return std::make_unique<CudaData>(data, wanted_device_size);
}

}  // namespace hopsum::bench
#else
std::unique_ptr<hopsum::bench::GpuData> hopsum::bench::GpuData::make(ByteView /*data*/,
                                                                     uint64_t /*wanted_device_size*/) {
  return nullptr;
}
#endif
