#pragma once

#include <stdexcept>
#include <string>

namespace hopsum {

enum class ErrorKind {
  kInvalidArgument,  // also calls made in the wrong order
  kNotFound,
  kPermissionDenied,
  kIo,
  kChanged,      // a file changed while it was read
  kLimit,        // the input is past a stated limit
  kUnavailable,  // a GPU or a daemon cannot do the work
  kCancelled,
};

// Every failure that the library reports. The message names the cause.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

[[noreturn]] inline void refuse(const std::string& why) { throw Error(ErrorKind::kInvalidArgument, why); }

// Runs `work`, and puts `name` in front of the message of any Error that it throws.
template <class Work>
auto with_error_prefix(const std::string& name, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    throw Error(error.kind(), name + ": " + error.what());
  }
}

}  // namespace hopsum
