#include <omp.h>
#include <thrust/system/omp/execution_policy.h>
#include <thrust/system/omp/vector.h>

#include <latch>
#include <thread>

#include "dedup/grouping/group_thrust.h"

namespace hopsum {
namespace {

template <class T>
using HostVector = thrust::omp::vector<T>;

// OpenMP ends the process if it cannot start a thread, so they are tried first.
int threads_to_be_had(unsigned wanted) {
  std::latch tried(1);
  std::vector<std::jthread> others;
  others.reserve(wanted);
  try {
    while (others.size() + 1 < wanted) others.emplace_back([&] { tried.wait(); });
  } catch (const std::system_error&) {
    wanted = others.size() / 2 + 1;  // the rest of the program may want some too
  }
  tried.count_down();
  return static_cast<int>(wanted);
}

}  // namespace

Groups group_part_on_host(std::span<const uint64_t> words, size_t width, unsigned threads) {
  const size_t count = words.size() / width;
  omp_set_num_threads(count < 50'000 ? 1 : threads_to_be_had(threads));
  return grouping::group_with_thrust<HostVector>(thrust::omp::par, words.data(), count, width);
}

}  // namespace hopsum
