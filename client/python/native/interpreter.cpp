#include "interpreter.h"

#include <unistd.h>

namespace hopsum::python {
namespace {

constexpr std::chrono::milliseconds kSignalCheck{50};

// Python before 3.14 unwinds a daemon thread that wants the lock back at exit. That would free objects without the
// lock, so the thread stops here, as it does in later versions.
template <class Call>
void may_lose_gil(Call work) {
  struct Barrier {
    ~Barrier() {
      while (is_closed) pause();
    }
    bool is_closed = true;
  } barrier;
  work();
  barrier.is_closed = false;
}

const char* exception_for(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kInvalidArgument:
      return "InvalidArgumentError";
    case ErrorKind::kNotFound:
      return "NotFoundError";
    case ErrorKind::kPermissionDenied:
      return "PermissionDeniedError";
    case ErrorKind::kIo:
      return "ReadError";
    case ErrorKind::kChanged:
      return "FileChangedError";
    case ErrorKind::kLimit:
      return "LimitError";
    case ErrorKind::kUnavailable:
      return "UnavailableError";
    default:
      return "Error";
  }
}

}  // namespace

void without_gil(const std::function<void()>& work) {
  std::exception_ptr error;
  PyThreadState* state = PyEval_SaveThread();
  try {
    work();
  } catch (...) {
    error = std::current_exception();
  }
  may_lose_gil([&] { PyEval_RestoreThread(state); });
  if (error) std::rethrow_exception(error);
}

nb::object name_to_python(const std::string& name) {
  return checked(PyUnicode_DecodeFSDefaultAndSize(name.data(), std::ssize(name)));
}

nb::object next_of(nb::handle iterator) {
  PyObject* item = nullptr;
  may_lose_gil([&] { item = PyIter_Next(iterator.ptr()); });
  if (item == nullptr && PyErr_Occurred() != nullptr) throw nb::python_error();
  return nb::steal(item);
}

nb::object call(nb::handle function, nb::handle argument) {
  PyObject* result = nullptr;
  may_lose_gil([&] { result = PyObject_CallFunctionObjArgs(function.ptr(), argument.ptr(), nullptr); });
  return checked(result);
}

Running::Running(const Start& start) {
  const auto promise = std::make_shared<std::promise<HashOutput>>();
  outcome_ = promise->get_future();
  OperationOptions options;
  options.on_done = [promise](const std::exception_ptr& error, HashOutput output) {
    error ? promise->set_exception(error) : promise->set_value(std::move(output));
  };
  without_gil([&] { operation_.emplace(start(std::move(options))); });
}

Running::~Running() {
  if (!outcome_.valid()) return;
  without_gil([&] {
    operation_->cancel();
    outcome_.wait();
  });
}

HashOutput Running::wait() {
  for (bool is_done = false;;) {
    without_gil([&] { is_done = outcome_.wait_for(kSignalCheck) == std::future_status::ready; });
    if (is_done) return outcome_.get();
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }
}

void translate_errors() {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      const nb::object exception = to_python(error);
      PyErr_SetObject(exception.type().ptr(), exception.ptr());
    }
  });
}

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

nb::bytes to_python(ByteView bytes) { return nb::bytes(bytes.data(), bytes.size()); }

nb::dict to_python(const Usage& usage) {
  nb::dict counts;
  for (const auto& [backend, bytes] : usage) {
    if (bytes > 0) counts[backend.c_str()] = bytes;
  }
  return counts;
}

nb::object to_python(const Error& error) {
  const auto advice = nb::cast<nb::dict>(nb::module_::import_("hopsum._advice").attr("ADVICE"));
  std::string message = error.what();
  if (advice.contains(error.remedy().c_str())) (message += "; ") += nb::str(advice[error.remedy().c_str()]).c_str();
  const nb::object kind = nb::module_::import_("hopsum._errors").attr(exception_for(error.kind()));
  return kind(checked(PyUnicode_DecodeUTF8(message.data(), std::ssize(message), "backslashreplace")));
}

NewBytes::NewBytes(uint64_t count, uint64_t each) {
  Py_ssize_t size = 0;
  if (__builtin_mul_overflow(count, each, &size)) throw std::bad_alloc();
  object = nb::steal<nb::bytes>(checked(PyBytes_FromStringAndSize(nullptr, size)).release());
  room = {reinterpret_cast<uint8_t*>(PyBytes_AsString(object.ptr())), static_cast<size_t>(size)};
}

}  // namespace hopsum::python
