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
  Error(ErrorKind kind, const std::string& message, std::string_view remedy = {})
      : std::runtime_error(message), kind_(kind), remedy_(remedy) {}

  ErrorKind kind() const { return kind_; }

  // What the caller could change to get past this, as hopsum/remedies.h names it. Often empty.
  const std::string& remedy() const { return remedy_; }

  // Whether every later input would fail in the same way, so that a job should not go on to the next.
  bool ends_the_job() const { return kind_ == ErrorKind::kUnavailable || kind_ == ErrorKind::kCancelled; }

  // The same error, with `name` in front of its message.
  Error about(const std::string& name) const { return {kind_, name + ": " + what(), remedy_}; }

 private:
  ErrorKind kind_;
  std::string remedy_;
};

[[noreturn]] inline void refuse(const std::string& why, std::string_view remedy = {}) {
  throw Error(ErrorKind::kInvalidArgument, why, remedy);
}

// Runs `work`, and puts `name` in front of the message of any Error that it throws.
template <class Work>
auto with_error_prefix(const std::string& name, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    throw error.about(name);
  }
}

}  // namespace hopsum
