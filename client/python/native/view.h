#pragma once

#include <nanobind/ndarray.h>

#include "interpreter.h"

namespace hopsum::python {

// How an array's elements lie. With no axes, they are one run of bytes in C order.
struct Layout {
  struct Axis {
    int64_t extent, stride;  // the stride is in bytes
    auto operator<=>(const Axis&) const = default;
  };

  const uint8_t* data = nullptr;  // of the first element
  uint64_t run_size = 0;          // of the neighbouring elements that the axes step between
  std::vector<Axis> axes = {};    // the innermost first

  uint64_t size() const;
  ByteView span() const;  // all the memory that it reaches
  Range range() const;    // the elements in C order, for memory on the host
  auto operator<=>(const Layout&) const = default;
};

// Holds the memory of a Python object in place. Making and destroying one need the GIL.
class View {
 public:
  // Takes a buffer, or else whatever hopsum._tensors.export does.
  explicit View(nb::handle data);
  View(const View&) = delete;
  View& operator=(const View&) = delete;
  ~View();

  const Layout& layout() const { return layout_; }
  std::optional<int> gpu() const { return gpu_; }
  uintptr_t stream() const { return stream_; }  // whose work must end before a GPU's memory is read
  bool is_plain() const { return !gpu_ && layout_.axes.empty(); }

 private:
  bool take_buffer(nb::handle data);
  void take_capsule(nb::handle capsule);

  Py_buffer buffer_{};
  nb::ndarray<nb::ro> tensor_;
  Layout layout_;
  std::optional<int> gpu_;
  uintptr_t stream_ = 0;
};

}  // namespace hopsum::python
