#pragma once

#include "engine/slice.h"
#include "engine/workers.h"

namespace hopsum {

// Lets long messages of functions that have no tree share the cores' SIMD lanes, whichever operations they belong to.
// Thread-safe.
class SerialLanes {
 public:
  // The next bytes of one message. Each hasher has one piece here at a time.
  struct Piece {
    std::shared_ptr<Job> job;
    Hasher* hasher;
    Range bytes;
    std::function<void()> done;  // on a worker; if the bytes could not be read, the job has failed
  };

  SerialLanes(const CpuKernel& kernel, unsigned threads, Workers& workers)
      : kernel_(kernel), threads_(threads), workers_(workers) {}

  void submit(Piece piece);

 private:
  bool post_turns();
  void take_turn();

  const CpuKernel& kernel_;
  const unsigned threads_;
  Workers& workers_;

  std::mutex mutex_;  // guards all below
  std::list<Piece> waiting_;
  size_t pieces_ = 0;  // waiting, or in a turn
  unsigned posted_turns_ = 0, running_turns_ = 0;
};

}  // namespace hopsum
