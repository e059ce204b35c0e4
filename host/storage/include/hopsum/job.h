// What all jobs have in common. A job is one call: it takes a session and a request, tells a listener what it meets,
// and returns totals. It throws Error if it cannot go on.
#pragma once

#include "hopsum/filter.h"
#include "hopsum/links.h"
#include "hopsum/remedies.h"
#include "hopsum/session.h"

namespace hopsum {

// The request cannot be right, whatever the data.
class RequestError : public Error {
 public:
  explicit RequestError(const std::string& message, std::string_view remedy = {})
      : Error(ErrorKind::kInvalidArgument, message, remedy) {}
};

// A key has from 1 byte to 1 MiB. It never reaches a daemon or a GPU, and is wiped after use.
class Key;
std::shared_ptr<const Key> make_key(ByteView bytes);
std::shared_ptr<const Key> read_key(const std::string& path);

// The hash function. What is left out is taken from the manifest, map or index that the job reads, or is the default.
struct FunctionChoice {
  std::optional<Algorithm> algorithm = {};
  std::optional<uint64_t> length = {};
  std::optional<Bytes> customization = {};
  std::optional<uint8_t> domain = {};
  std::shared_ptr<const Key> key = {};  // for HopMAC or Koala

  // With the defaults filled in.
  Parameters parameters() const;
};

// What to take of a folder.
struct Selection {
  Filter filter = {};
  std::optional<Links> links = {};  // each job has a safe default
};

// A file that a job writes. It appears whole or not at all, and never replaces a file that the job reads.
struct Output {
  std::string path = {};
  bool overwrite = false;
  bool resume = false;                       // goes on from where a killed run stopped
  std::vector<std::string> never_over = {};  // more files that it must not replace, such as the key's
};

// It is called on the thread that runs the job, and may throw to end it.
class Listener {
 public:
  virtual ~Listener() = default;

  // The job goes on, but its totals will not be `ok`. `name` is empty if the failure is not one file's.
  virtual void on_failure(const std::string& /*name*/, const Error& /*error*/) {}

  // Something in a folder is left out by rule. `what` is "a FIFO", for example.
  virtual void on_skipped(const std::string& /*path*/, const std::string& /*what*/) {}

  // Worth telling the user, though it is no failure. `remedy` is as in Error.
  virtual void on_note(const std::string& /*message*/, std::string_view /*remedy*/) {}

  // The next event may be long in coming, so this is the time to flush any output.
  virtual void on_waiting() {}
};

}  // namespace hopsum
