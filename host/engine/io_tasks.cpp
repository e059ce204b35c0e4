#include "engine/io_tasks.h"

#include <algorithm>

namespace hopsum {
namespace {

// What finding a file costs, in bytes of reading.
constexpr uint64_t kOpeningCost = uint64_t{16} << 10;

// Each may hold a descriptor or two.
constexpr unsigned kMaxWidth = 40;

}  // namespace

uint64_t IoTasks::run(const Work& work) {
  const SleepDetector detector;
  const uint64_t bytes = work(is_cold());
  runs_without_waiting_ = detector.has_slept() ? 0 : std::min(runs_without_waiting_ + 1, kRunsToWarm);
  return bytes + kOpeningCost;
}

void IoTasks::post(Work work, Workers::Task then) {
  const auto timed = [self = shared_from_this(), work = std::move(work)] { return self->run(work); };
  if (is_cold()) {
    runtime_.readers.post(queue_,
                          {timed, [&workers = runtime_.workers, then = std::move(then)] { workers.post(then); }});
    return;
  }
  runtime_.workers.post([timed, then = std::move(then)] {
    timed();
    then();
  });
}

unsigned IoTasks::width() const {
  return std::min(kMaxWidth,
                  2 * (is_cold() ? runtime_.readers.delivery(*queue_).pace.depth : runtime_.options.threads) + 2);
}

void IoTasks::for_each(size_t count, const std::function<uint64_t(size_t)>& work) {
  Job job;
  std::atomic<size_t> unfinished = 0;
  for (size_t begin = 0, end = 0; begin < count; begin = end) {
    runtime_.workers.work_until([&, room = width()] { return unfinished < room; });
    end = std::min(count, begin + (is_cold() ? 1 : std::clamp<size_t>(count / 4 / width(), 1, 16)));
    ++unfinished;
    const auto run_part = [&, begin, end](bool /*is_cold*/) {
      uint64_t bytes = 0;
      try {
        for (size_t index = begin; index < end; ++index) bytes += work(index);
      } catch (...) {
        job.fail(std::current_exception());
      }
      return bytes;
    };
    post(run_part, [&] { --unfinished; });
  }
  runtime_.workers.work_until([&] { return unfinished == 0; });
  if (job.error()) std::rethrow_exception(job.error());
}

}  // namespace hopsum
