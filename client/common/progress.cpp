#include "common/progress.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <indicators/progress_bar.hpp>
#include <sstream>

#include "support/ascii.h"
#include "support/text.h"

namespace hopsum::cli {
namespace {

using namespace std::chrono_literals;

// The work matters more than its display.
std::jthread thread_if_possible(const std::function<void()>& work) {
  try {
    return std::jthread(work);
  } catch (const std::system_error&) {
    return {};
  }
}

std::string render(uint64_t done, uint64_t total, double seconds, bool with_bar) {
  const double rate = static_cast<double>(done) / seconds;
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

Progress::Progress(Console& console, const std::atomic<uint64_t>& done, Total total) : console_(console) {
  // No bar from the background, where it would write over the prompt.
  draws_bar_ = isatty(STDERR_FILENO) != 0 && (tcgetpgrp(STDERR_FILENO) <= 0 || tcgetpgrp(STDERR_FILENO) == getpgrp());
  if (!console.wants_progress.value_or(draws_bar_)) return;
  thread_ =
      thread_if_possible([this, &done, before = done.load(), total = std::move(total)] { run(done, before, total); });
}

Progress::~Progress() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    stop_ = true;
  }
  stopped_.notify_all();
  thread_.join();
}

void Progress::run(const std::atomic<uint64_t>& done, uint64_t before, const Total& find_total) {
  const auto start = std::chrono::steady_clock::now();
  if (!sleep(1s)) return;
  std::atomic<uint64_t> total = 0;
  const std::jthread counter = thread_if_possible([&] {
    try {
      total = find_total(stop_);
    } catch (const Error&) {
      total = 0;  // the work itself reports what is wrong
    }
  });
  for (auto pause = draws_bar_ ? 150ms : 2s; sleep(pause); pause = draws_bar_ ? 150ms : 3s) {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    if (!draws_bar_) {
      console_.note("progress: " + render(done - before, total, elapsed.count(), false));
      continue;
    }
    if (done == before) continue;  // someone may be typing the input
    winsize size{};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    console_.set_status(
        render(done - before, total, elapsed.count(), true).substr(0, size.ws_col > 1 ? size.ws_col - 1 : 79));
  }
  console_.set_status("");
}

bool Progress::sleep(std::chrono::milliseconds time) {
  std::unique_lock lock(mutex_);
  return !stopped_.wait_for(lock, time, [&] { return stop_.load(); });
}

}  // namespace hopsum::cli
