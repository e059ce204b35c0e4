#include "common/console.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "common/advice.h"
#include "hopsum/job.h"
#include "input/descriptor.h"
#include "support/exit_status.h"
#include "support/text.h"
#include "support/url.h"

namespace hopsum::cli {

Console::Console(std::string program) : program_(std::move(program)), to_terminal_(isatty(STDOUT_FILENO) != 0) {}

void Console::print(std::string_view text) {
  unwritten_ += text;
  if (unwritten_.size() >= size_t{64} << 10) flush();
}

void Console::flush() {
  if (unwritten_.empty()) return;
  const std::string text = std::exchange(unwritten_, {});
  const std::lock_guard lock(terminal_mutex_);
  clear_status();
  for (std::string_view rest = text; !rest.empty();) {
    const ssize_t count = write(STDOUT_FILENO, rest.data(), rest.size());
    if (count < 0 && errno == EPIPE) throw OutputClosed();
    // Not an Error, which would be taken for one input's failure.
    if (count < 0 && errno != EINTR)
      throw std::system_error(errno, std::generic_category(), "cannot write standard output");
    rest.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

void Console::note(std::string_view message) {
  const std::lock_guard lock(terminal_mutex_);
  clear_status();
  std::fputs((program_ + ": " + printable(without_secrets_in(message)) + "\n").c_str(), stderr);
}

void Console::fail(std::string_view message) {
  failed_ = true;
  flush();
  note(message);
}

std::string Console::shown(std::string_view name) const { return to_terminal_ ? printable(name) : escape_name(name); }

void Console::set_status(const std::string& line) {
  const std::lock_guard lock(terminal_mutex_);
  if (line.empty()) {
    clear_status();
    return;
  }
  std::fputs(("\r" + line + "\033[K").c_str(), stderr);
  has_status_ = true;
}

void Console::clear_status() {
  if (std::exchange(has_status_, false)) std::fputs("\r\033[K", stderr);
}

void run_and_exit(Console& console, const std::function<void()>& work) {
  setenv("GRPC_VERBOSITY", "NONE", 0);  // its failures come back as errors, and would otherwise be told twice
  int status = 0;
  for (const std::function<void()>& step : {work, std::function([&] { console.flush(); })}) {
    try {
      step();
    } catch (const OutputClosed&) {
      status = kExitFailure;
    } catch (const RequestError& error) {
      console.note(with_advice(error));
      status = kExitUsage;
    } catch (const Error& error) {
      console.note(with_advice(error));
      status = kExitFailure;
    } catch (const std::exception& error) {
      console.note(error.what());
      status = kExitFailure;
    }
  }
  console.progress_display.reset();
  _exit(status == 0 && console.has_failed() ? kExitFailure : status);
}

}  // namespace hopsum::cli
