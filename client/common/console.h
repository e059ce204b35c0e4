#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "hopsum/error.h"

namespace hopsum::cli {

// The reader of the output has gone. That ends the program, quietly.
struct OutputClosed {};

// A program's results, its messages and its progress bar, kept from trampling on one another.
class Console {
 public:
  explicit Console(std::string program);

  bool prints_to_terminal() const { return to_terminal_; }

  // These throw if the output cannot be written.
  void print(std::string_view text);
  void flush();

  // A line on standard error. Thread-safe.
  void note(std::string_view message);

  // The same, and the program will end with status 1.
  void fail(std::string_view message);
  void fail() { failed_ = true; }
  bool has_failed() const { return failed_; }

  // For a line of results: escaped as in a manifest, and on a terminal with no control characters.
  std::string shown(std::string_view name) const;

  // Draws the line under all others; an empty one removes it. Thread-safe.
  void set_status(const std::string& line);

  // Whatever draws that line. It is let go when the work has ended.
  std::shared_ptr<void> progress_display;

 private:
  void clear_status();

  const std::string program_;
  std::string unwritten_;
  bool to_terminal_, failed_ = false;

  std::mutex terminal_mutex_;  // guards the one below, and writing
  bool has_status_ = false;
};

// Runs a program's work and reports what it throws. Never returns: waiting for a GPU that is still starting, or for
// gRPC to wind down, would only add to the time. A RequestError is wrong usage.
[[noreturn]] void run_and_exit(Console& console, const std::function<void()>& work);

}  // namespace hopsum::cli
