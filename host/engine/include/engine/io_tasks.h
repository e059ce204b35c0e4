#pragma once

#include "engine/runtime.h"

namespace hopsum {

// Runs short work on files: opening, listing, reading a little. It stays on the cores while that needs no waiting, and
// moves to the readers, as many at once as pays, while it does. Thread-safe.
class IoTasks : public std::enable_shared_from_this<IoTasks> {
 public:
  // Gives the bytes that it read. It must not throw.
  using Work = std::function<uint64_t(bool is_cold)>;

  explicit IoTasks(Engine& engine) : runtime_(*engine.runtime_) {}

  // For work that always waits, as on the network: `depth` tasks run at once from the start.
  IoTasks(Engine& engine, unsigned depth)
      : runtime_(*engine.runtime_),
        queue_(std::make_shared<Readers::Queue>(ReadTuner({1, depth}, {1, depth}, {1, depth}))),
        always_waits_(true) {}

  // `then` follows on a worker.
  void post(Work work, Workers::Task then);

  // Calls `work` for each index below `count`, and waits for all. Rethrows what any call threw.
  void for_each(size_t count, const std::function<uint64_t(size_t)>& work);

  bool is_cold() const { return always_waits_ || runs_without_waiting_ < kRunsToWarm; }

  // How many are worth having under way.
  unsigned width() const;

  // What the readers are getting from this disk, as Source::disk numbers it.
  Readers::Delivery delivery_of(uint64_t disk) const {
    return runtime_.readers.delivery(*runtime_.readers.queue_of(disk));
  }

 private:
  static constexpr unsigned kRunsToWarm = 4;

  uint64_t run(const Work& work);

  Runtime& runtime_;
  const std::shared_ptr<Readers::Queue> queue_ = std::make_shared<Readers::Queue>(ReadTuner({1, 1}, {1, 1}, {1, 32}));
  std::atomic<unsigned> runs_without_waiting_ = kRunsToWarm;
  const bool always_waits_ = false;
};

}  // namespace hopsum
