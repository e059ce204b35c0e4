#include "product/free_share.h"

#include <chrono>
#include <ctime>
#include <future>
#include <vector>

namespace hopsum::bench {

double probe_free_share(unsigned threads) {
  // Long enough for several of the scheduler's time slices, since it favours a new thread at first.
  constexpr std::chrono::duration<double> kLength = std::chrono::milliseconds(60);
  const auto spin = [&] {
    const auto start = std::chrono::steady_clock::now();
    std::chrono::duration<double> passed{};
    while (passed < kLength) passed = std::chrono::steady_clock::now() - start;
    timespec ran{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &ran);
    return (ran.tv_sec + 1e-9 * ran.tv_nsec) / passed.count();
  };
  std::vector<std::future<double>> shares(threads);
  for (std::future<double>& share : shares) share = std::async(std::launch::async, spin);
  double sum = 0;
  for (std::future<double>& share : shares) sum += share.get();
  return sum / threads;
}

}  // namespace hopsum::bench
