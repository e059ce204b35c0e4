// Runs the real programs, as a user would.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>

#include "helpers/support.h"

namespace hopsum::test {

struct Outcome {
  int status;
  std::string out, err;
};

// A shell command in `folder`, with the programs on its PATH. It ends at the first step that fails, even in a pipeline,
// and is killed if it outlives this.
class Process {
 public:
  Process(const std::string& folder, const std::string& command);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  bool is_running();
  void signal(int number) const;
  std::string err() const { return streams_.read("err"); }
  Outcome wait();

 private:
  Scratch streams_;
  pid_t pid_ = 0;
  std::optional<int> status_;
};

// A hopsumd that is listening, on a socket of its own unless `arguments` has --listen.
class Daemon : public Process {
 public:
  explicit Daemon(const Scratch& scratch, const std::string& arguments = "");
  const std::string& address() const { return address_; }

  // Of the first log line that has this field.
  std::string logged(const std::string& field) const;

 private:
  std::string address_;
};

// Waits, for a long time at most, until `condition` holds.
bool eventually(const std::function<bool()>& condition);

class ProgramTest : public ::testing::Test {
 protected:
  Outcome run(const std::string& command) const { return Process(scratch_.path(), command).wait(); }

  // Its output; it must succeed.
  std::string output_of(const std::string& command) const;

  // It must end with this status, and say these words on standard error.
  void expect_failure(const std::string& command, int status, const std::string& words) const;

  // So that the files written so far are older than the next run.
  static void let_the_clock_tick();

  Scratch scratch_;
};

// The library of plain_renames.cpp, for LD_PRELOAD. None if it is not installed, or AddressSanitizer must come first.
inline std::optional<std::string> plain_renames_library() {
#ifndef __SANITIZE_ADDRESS__
  std::string library = bin_directory() / "../lib/libhopsum-plain-renames.so";
  if (std::filesystem::exists(library)) return library;
#endif
  return std::nullopt;
}

inline std::string digest_of(std::string_view content, const Parameters& parameters = {}) {
  return hex(expected_digest(bytes_of(content), parameters));
}

}  // namespace hopsum::test
