#pragma once

#include <deque>

#include "hopsum/cuda.h"
#include "view.h"

namespace hopsum::python {

// What the engine takes for this view, once its stream has caught up. The view must outlive it.
Range range_of(const View& view);

// Tensors that are hashed together, each where it lies. Hashing starts while more are still being added.
class TensorBatch {
 public:
  explicit TensorBatch(Parameters parameters);
  TensorBatch(const TensorBatch&) = delete;

  void add(nb::handle name, nb::handle tensor);

  // Puts a digest under each name, and gives the size and the usage. Tensors that share their memory count once.
  // The batch is then empty.
  HashOutput finish(const nb::dict& digests);

  // Stops the work, and lets go of the tensors.
  void abandon();

 private:
  using Home = std::pair<std::optional<int>, uintptr_t>;  // a GPU and a stream, or the host
  using Digests = std::map<Layout, const uint8_t*>;       // where each distinct tensor's digest will be

  struct Tensor {
    Tensor(nb::handle name, nb::handle tensor) : name(nb::borrow(name)), view(tensor) {}

    nb::object name;
    View view;
    Digests::iterator digest;
  };

  struct Wave {
    Bytes digests;
    std::optional<Running> work;
  };

  void start_wave();

  const Parameters parameters_;
  const std::shared_ptr<Engine> engine_;
  std::deque<Tensor> tensors_;
  std::map<Home, Digests> digests_;
  std::map<Home, std::vector<Digests::iterator>> unstarted_;
  cuda::Waves wave_sizes_;
  std::deque<Wave> waves_;  // last, so that it stops before the tensors go
};

}  // namespace hopsum::python
