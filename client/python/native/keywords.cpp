#include "keywords.h"

#include <nanobind/stl/string.h>

#include <algorithm>

namespace hopsum::python {
namespace {

const Algorithm& algorithm_named(nb::handle name) {
  if (!nb::isinstance<nb::str>(name)) throw nb::type_error("an algorithm is named by a string");
  if (const Algorithm* algorithm = find_algorithm(nb::cast<std::string>(name))) return *algorithm;
  std::string names;
  for (const Algorithm& algorithm : kAlgorithms) (names += names.empty() ? "" : ", ") += algorithm.name;
  refuse(std::string("there is no algorithm ") + nb::repr(name).c_str() + "; there are " + names);
}

nb::bytes bytes_from(nb::handle data) {
  if (nb::isinstance<nb::str>(data)) return nb::bytes(checked(PyUnicode_AsUTF8String(data.ptr())));
  return nb::bytes(checked(PyMemoryView_FromObject(data.ptr())));
}

}  // namespace

Py_ssize_t integer_of(nb::handle number) {
  const Py_ssize_t value = PyNumber_AsSsize_t(number.ptr(), nullptr);
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

uint64_t length_of(nb::handle number) {
  const Py_ssize_t length = integer_of(number);
  if (length < 1) refuse("the length must be at least 1 byte");
  return length;
}

Parameters parameters_from(const nb::dict& options, std::optional<nb::bytes>* key) {
  Parameters parameters{options.contains("algorithm") ? algorithm_named(options["algorithm"]) : kKt128};
  for (const auto [keyword, value] : options) {
    const std::string name = nb::cast<std::string>(keyword);
    if (name == "length") {
      if (!value.is_none()) parameters.length = length_of(value);
    } else if (name == "customization") {
      parameters.customization = copy_of(view_of(bytes_from(value)));
    } else if (name == "domain") {
      if (!value.is_none()) parameters.domain = std::clamp<Py_ssize_t>(integer_of(value), 0, 0xFF);
    } else if (name == "key" && key != nullptr) {
      if (nb::isinstance<nb::str>(value)) throw nb::type_error("a key is bytes, not text");
      if (!value.is_none()) *key = bytes_from(value);
    } else if (name != "algorithm" && (name != "usedforsecurity" || key == nullptr)) {
      throw nb::type_error((std::string("there is no option ") + nb::repr(keyword).c_str() +
                            "; the options are algorithm, length, customization, domain" + (key ? ", key" : ""))
                               .c_str());
    }
  }
  return parameters;
}

Backend backend_named(const std::string& name) {
  if (name == "auto") return Backend::kAuto;
  if (name == "cpu") return Backend::kCpu;
  if (name != "gpu") refuse("the back end is one of auto, cpu and gpu");
  return Backend::kGpu;
}

}  // namespace hopsum::python
