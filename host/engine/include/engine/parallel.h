#pragma once

#include <mutex>

#include "engine/executor.h"

namespace hopsum {

// Calls `work` for each index below `count`, on at most 64 of the executor's threads. Rethrows what any call threw.
inline void parallel_for(Executor& executor, size_t count, const std::function<void(size_t)>& work) {
  std::atomic<size_t> next = 0, running = std::min<size_t>({count, executor.threads(), 64});
  std::exception_ptr error;
  std::once_flag first_error;
  for (size_t task = running; task > 0; --task) {
    executor.post([&] {
      try {
        for (size_t index = 0; (index = next++) < count;) work(index);
      } catch (...) {
        std::call_once(first_error, [&] { error = std::current_exception(); });
      }
      --running;
    });
  }
  executor.work_until([&] { return running == 0; });
  if (error) std::rethrow_exception(error);
}

}  // namespace hopsum
