#include "view.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace hopsum::python {
namespace {

// Gathers elements as they are read, so that a view costs no copy of the whole.
class StridedSource : public Source {
 public:
  explicit StridedSource(Layout layout) : layout_(std::move(layout)) {}

  void read(uint64_t offset, MutableBytes into) const override {
    const uint64_t size = layout_.run_size;
    const Layout::Axis inner = layout_.axes.front();
    while (!into.empty()) {
      const uint64_t run = offset / size, skipped = offset % size;
      const uint64_t whole = skipped > 0 ? 0 : std::min(into.size() / size, inner.extent - run % inner.extent);
      const uint64_t count = whole > 0 ? whole * size : std::min<uint64_t>(into.size(), size - skipped);
      if (whole > 0) {
        copy_runs(address_of(run), whole, into.data());
      } else {
        std::memcpy(into.data(), address_of(run) + skipped, count);
      }
      offset += count;
      into = into.subspan(count);
    }
  }

 private:
  const uint8_t* address_of(uint64_t run) const {
    const uint8_t* address = layout_.data;
    for (const auto [extent, stride] : layout_.axes) {
      address += static_cast<int64_t>(run % extent) * stride;
      run /= extent;
    }
    return address;
  }

  void copy_runs(const uint8_t* from, int64_t count, uint8_t* to) const {
    const int64_t stride = layout_.axes.front().stride;
    const auto copy = [&](auto size) {
      for (int64_t run = 0; run < count; ++run) std::memcpy(to + run * size, from + run * stride, size);
    };
    switch (layout_.run_size) {  // a constant size makes each copy one move
      case 1:
        return copy(std::integral_constant<size_t, 1>());
      case 2:
        return copy(std::integral_constant<size_t, 2>());
      case 4:
        return copy(std::integral_constant<size_t, 4>());
      case 8:
        return copy(std::integral_constant<size_t, 8>());
      default:
        return copy(layout_.run_size);
    }
  }

  Layout layout_;
};

template <class AxisAt>
Layout layout_of(const void* data, uint64_t element_size, size_t rank, AxisAt axis_at) {
  Layout layout{static_cast<const uint8_t*>(data), element_size};
  int64_t size = element_size;
  for (size_t index = rank; index-- > 0;) {
    const Layout::Axis axis = axis_at(index);
    if (axis.extent < 0 || __builtin_mul_overflow(size, axis.extent, &size))
      throw Error(ErrorKind::kLimit, "its shape makes 2^63 bytes or more");
    if (layout.axes.empty() && axis.stride == static_cast<int64_t>(layout.run_size)) {
      layout.run_size *= axis.extent;
    } else if (axis.extent != 1) {
      layout.axes.push_back(axis);
    }
  }
  if (size > 0 && data == nullptr) throw nb::type_error("it has no memory");
  return size == 0 ? Layout() : layout;
}

// Field names lie between colons. Z is complex before a type of number, and otherwise ctypes' pointer to wide text.
bool holds_addresses(const char* format) {
  for (bool is_in_name = false; format != nullptr && *format != '\0'; ++format) {
    is_in_name = is_in_name != (*format == ':');
    const bool is_wide_text = *format == 'Z' && std::strchr("efdg", format[1] == 0 ? '.' : format[1]) == nullptr;
    if (!is_in_name && (std::strchr("OPz&", *format) != nullptr || is_wide_text)) return true;
  }
  return false;
}

}  // namespace

uint64_t Layout::size() const {
  uint64_t size = run_size;
  for (const Axis& axis : axes) size *= axis.extent;
  return size;
}

ByteView Layout::span() const {
  const uint8_t *begin = data, *end = data + run_size;
  for (const auto [extent, stride] : axes) (stride < 0 ? begin : end) += (extent - 1) * stride;
  return {begin, end};
}

Range Layout::range() const {
  return axes.empty() ? range_over(span()) : Range{std::make_shared<StridedSource>(*this), 0, size()};
}

View::View(nb::handle data) {
  if (take_buffer(data)) return;
  const nb::object exported = nb::isinstance<nb::tuple>(data)
                                  ? nb::borrow(data)
                                  : call(nb::getattr(nb::module_::import_("hopsum._tensors"), "export"), data);
  if (take_buffer(exported)) return;
  if (!nb::isinstance<nb::tuple>(exported) || nb::len(exported) < 2 || !nb::isinstance<nb::capsule>(exported[0]))
    throw nb::type_error((std::string("expected a buffer or a tensor, not ") + nb::inst_name(data).c_str()).c_str());
  stream_ = nb::cast<uintptr_t>(exported[1]);
  take_capsule(exported[0]);
}

View::~View() {
  if (buffer_.obj != nullptr) PyBuffer_Release(&buffer_);
}

bool View::take_buffer(nb::handle data) {
  if (PyObject_CheckBuffer(data.ptr()) == 0) return false;
  // An array in unified memory may offer a buffer, but that would not wait for its stream.
  static PyObject* const cuda_interface = PyUnicode_InternFromString("__cuda_array_interface__");
  if (nb::hasattr(data, cuda_interface) && nb::hasattr(data, "__dlpack__")) return false;
  if (PyObject_GetBuffer(data.ptr(), &buffer_, PyBUF_RECORDS_RO) != 0) {
    PyErr_Clear();  // as for a type that the buffer protocol cannot name
    return false;
  }
  if (holds_addresses(buffer_.format)) {
    PyBuffer_Release(&buffer_);
    throw nb::type_error("an array of Python objects or pointers holds addresses, not data");
  }
  // Not from `len`, in which CuPy counts elements. With no strides, as from ctypes, it lies in C order.
  uint64_t packed_stride = buffer_.itemsize;
  layout_ = layout_of(buffer_.buf, buffer_.itemsize, buffer_.ndim, [&](size_t axis) {
    const auto stride = static_cast<int64_t>(std::exchange(packed_stride, packed_stride * buffer_.shape[axis]));
    return Layout::Axis{buffer_.shape[axis], buffer_.strides != nullptr ? buffer_.strides[axis] : stride};
  });
  return true;
}

void View::take_capsule(nb::handle capsule) {
  if (!nb::try_cast(capsule, tensor_, false)) throw nb::type_error("its DLPack capsule cannot be read");
  const int device = tensor_.device_type();
  if (device == nb::device::cuda::value || device == nb::device::cuda_managed::value) {
    gpu_ = tensor_.device_id();
  } else if (device != nb::device::cpu::value && device != nb::device::cuda_host::value) {
    throw nb::type_error("it is on neither the CPU nor a CUDA GPU");
  }
  const int64_t bits = int64_t{tensor_.dtype().bits} * tensor_.dtype().lanes;
  if (bits % 8 != 0) throw nb::type_error("its elements are not whole bytes; view it as bytes first");
  layout_ = layout_of(tensor_.data(), bits / 8, tensor_.ndim(), [&](size_t axis) {
    return Layout::Axis{static_cast<int64_t>(tensor_.shape(axis)), tensor_.stride(axis) * (bits / 8)};
  });
}

}  // namespace hopsum::python
