#pragma once

#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

#include "hopsum/error.h"

namespace hopsum {

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int descriptor = -1) : descriptor_(descriptor) {}
  Descriptor(Descriptor&& other) noexcept : descriptor_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~Descriptor() {
    const int earlier = errno;  // the caller may not have read it yet
    if (descriptor_ >= 0) ::close(descriptor_);
    errno = earlier;
  }

  int get() const { return descriptor_; }
  int release() { return std::exchange(descriptor_, -1); }
  explicit operator bool() const { return descriptor_ >= 0; }

 private:
  int descriptor_;
};

inline Error system_error(int number, const std::string& context = "") {
  const ErrorKind kind = number == ENOENT                      ? ErrorKind::kNotFound
                         : number == EACCES || number == EPERM ? ErrorKind::kPermissionDenied
                                                               : ErrorKind::kIo;
  return {kind, (context.empty() ? "" : context + ": ") + std::generic_category().message(number)};
}

// Returns `result`, or throws what errno says if it is negative.
template <class Result>
Result check_system(Result result, const char* context = "") {
  if (result < 0) {
    const int number = errno;
    throw system_error(number, context);
  }
  return result;
}

}  // namespace hopsum
