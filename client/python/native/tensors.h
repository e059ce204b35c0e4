#pragma once

#include <deque>

#include "view.h"

namespace hopsum::python {

// What the engine takes for this view, once its stream has caught up. The view must outlive it.
Range range_of(const View& view);

// Tensors that are hashed together, each where it lies.
class TensorBatch {
 public:
  TensorBatch() = default;
  TensorBatch(const TensorBatch&) = delete;

  void add(nb::handle name, nb::handle tensor);

  // Puts a digest under each name, and gives the size and the usage. Tensors that share their memory count once.
  HashOutput hash(const Parameters& parameters, const nb::dict& digests);

 private:
  struct Tensor {
    Tensor(nb::handle name, nb::handle tensor) : name(nb::borrow(name)), view(tensor) {}

    nb::object name;
    View view;
  };

  std::deque<Tensor> tensors_;
};

}  // namespace hopsum::python
