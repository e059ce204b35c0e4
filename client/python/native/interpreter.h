// What the module needs of Python: its lock, its signals, its exceptions and its bytes.
#pragma once

#include <nanobind/nanobind.h>

#include <future>

#include "hopsum/operation.h"

namespace hopsum::python {

namespace nb = nanobind;

// Less takes a few microseconds, and getting the GIL back can take milliseconds.
inline constexpr size_t kMinSizeWithoutGil = size_t{16} << 10;

// Runs `work` while other Python threads do.
void without_gil(const std::function<void()>& work);

// For Python code, which a daemon thread may be in at exit. The first gives no object at the end.
nb::object next_of(nb::handle iterator);
nb::object call(nb::handle function, nb::handle argument);

// An operation that Python waits for. Destroying it cancels it, and waits until the caller's memory is no longer read.
class Running {
 public:
  // Must start an operation with the options that it is given. It runs without the GIL.
  using Start = std::function<Operation(OperationOptions)>;

  explicit Running(const Start& start);
  ~Running();

  // Throws what the operation failed with, or a signal's exception, as from Ctrl-C.
  HashOutput wait();

 private:
  std::future<HashOutput> outcome_;
  std::optional<Operation> operation_;
};

// Makes each Error an exception of hopsum._errors.
void translate_errors();

// Takes over a new reference, or throws the pending exception if there is none.
nb::object checked(PyObject* result);

nb::bytes to_python(ByteView bytes);
nb::object name_to_python(const std::string& name);  // as os.fsdecode gives it
nb::dict to_python(const Usage& usage);
nb::object to_python(const Error& error);  // an exception, whose message ends with the advice for its remedy
inline ByteView view_of(const nb::bytes& bytes) { return {static_cast<const uint8_t*>(bytes.data()), bytes.size()}; }
inline std::string string_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

// A bytes object that is yet to be filled.
struct NewBytes {
  explicit NewBytes(uint64_t count, uint64_t each = 1);

  nb::bytes object;
  MutableBytes room;
};

}  // namespace hopsum::python
