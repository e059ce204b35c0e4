// What a server answers, and what that means.
#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "hopsum/error.h"

namespace hopsum::urls {

using Headers = std::vector<std::pair<std::string, std::string>>;

// A failure that may pass: throttling, a server's error or a lost connection.
class Transient : public Error {
 public:
  explicit Transient(const std::string& message, std::chrono::seconds wait = {})
      : Error(ErrorKind::kIo, message), asked_wait(wait) {}

  std::chrono::seconds asked_wait;
};

// The bytes from `begin` up to `end`, of `total`.
struct ContentRange {
  uint64_t begin, end;
  std::optional<uint64_t> total;
};

// A reply's status and headers.
struct Head {
  // Empty if there is none. The values of several are joined with commas.
  std::string header(std::string_view lower_case_name) const;

  // With its quotes, or empty if it is weak or missing.
  std::string strong_entity_tag() const;

  // Of the body. Nothing if that comes in chunks, or ends with the connection.
  std::optional<uint64_t> length() const;
  bool is_chunked() const { return !header("transfer-encoding").empty(); }

  // Throws unless it is well formed, and fits the length.
  ContentRange range() const;

  bool is_throttling() const { return status == 429 || status == 503; }
  bool is_redirect() const;
  bool may_pass() const;

  int status = 0;
  Headers headers = {};
  std::string code = {};  // of a store's error, such as "NoSuchKey"
};

// It repeats none of the server's text but the code, since that may quote a secret.
Error error_of(const Head& head);

inline Error bad_reply(const std::string& why) { return {ErrorKind::kIo, "the server's reply is wrong: " + why}; }

}  // namespace hopsum::urls
