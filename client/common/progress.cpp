#include "common/progress.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <condition_variable>
#include <indicators/progress_bar.hpp>
#include <sstream>

#include "support/ascii.h"
#include "support/text.h"

namespace hopsum::cli {
namespace {

using namespace std::chrono_literals;

std::string render(const Progress& progress, bool with_bar) {
  const uint64_t done = progress.done_bytes, total = progress.total_bytes.value_or(0);
  const double rate = static_cast<double>(done) / progress.elapsed.count();
  std::string figures = fmt::format("{}, {}/s", human_size(done), human_size(static_cast<uint64_t>(rate)));
  if (done == 0 || total <= done) return figures;
  const auto left = static_cast<uint64_t>(static_cast<double>(total - done) / rate) + 1;
  const auto percent = std::min<size_t>(99, 100.0 * done / total);
  figures += fmt::format(", {}:{:02}:{:02} left", left / 3600, left / 60 % 60, left % 60);
  if (!with_bar) return fmt::format("{}% {}", percent, figures);
  namespace option = indicators::option;
  std::ostringstream line;
  indicators::ProgressBar bar(option::BarWidth{24}, option::ShowPercentage{true}, option::Stream{line},
                              option::PostfixText{figures});
  bar.set_progress(percent);
  return std::string(trim(line.str()));
}

}  // namespace

ProgressDisplay::ProgressDisplay(Console& console, Session& session, std::optional<bool> is_wanted)
    : console_(console), session_(session) {
  // No bar from the background, where it would write over the prompt.
  draws_bar_ = isatty(STDERR_FILENO) != 0 && (tcgetpgrp(STDERR_FILENO) <= 0 || tcgetpgrp(STDERR_FILENO) == getpgrp());
  try {
    if (is_wanted.value_or(draws_bar_)) thread_ = std::jthread(std::bind_front(&ProgressDisplay::run, this));
  } catch (const std::system_error&) {
    return;  // the work matters more than its display
  }
}

void ProgressDisplay::run(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stopped;
  const auto sleep = [&](std::chrono::milliseconds time) {
    return !stopped.wait_for(lock, stop, time, [&] { return stop.stop_requested(); });
  };
  if (sleep(1s)) session_.progress();  // which starts to work out the total
  for (auto pause = draws_bar_ ? 150ms : 2s; sleep(pause); pause = draws_bar_ ? 150ms : 3s) {
    const std::optional<Progress> progress = session_.progress();
    if (!draws_bar_) {
      if (progress) console_.note("progress: " + render(*progress, false));
      continue;
    }
    winsize size{};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    // With nothing done yet, someone may be typing the input.
    const bool has_begun = progress && progress->done_bytes > 0;
    console_.set_status(has_begun ? render(*progress, true).substr(0, size.ws_col > 1 ? size.ws_col - 1 : 79) : "");
  }
  console_.set_status("");
}

}  // namespace hopsum::cli
