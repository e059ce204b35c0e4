// Searches for a fast order of the Keccak round's steps, by simulated annealing on this processor's own timings.
// scripts/order_round.py runs it, and writes what it finds into the source.
//
// usage: hopsum-order-round STATES SECONDS SEED
// STATES is 8 or 1. It starts from the order in use, and prints the fastest that it has seen.
#include <algorithm>
#include <chrono>
#include <iostream>
#include <random>
#include <string>
#include <vector>

#include "core/avx512/orders.h"
#include "order_round/machine_code.h"

namespace hopsum::bench {
namespace {

using Order = std::vector<int>;

// How much slower a new order may typically be and still be accepted. This falls to zero as the time runs out.
constexpr double kFirstTolerance = 0.004;

// Moves one step earlier or later, but not past one that it depends on or that depends on it.
void move_a_step(Order& order, std::mt19937& random) {
  constexpr int kFarthest = 16;
  const keccak::Round round = avx512::round_of(order);
  const int direction = random() % 2 == 0 ? 1 : -1;
  int at = static_cast<int>(random() % order.size());
  for (auto left = 1 + random() % kFarthest; left > 0; --left, at += direction) {
    const int early = std::min(at, at + direction), late = early + 1;
    if (early < 0 || late == std::ssize(order)) return;
    const keccak::Step &first = round.steps[order[early]], &second = round.steps[order[late]];
    if (second.a == first.to || second.b == first.to || second.c == first.to) return;
    std::swap(order[early], order[late]);
  }
}

// Another order, close to this one, that fits in the registers.
Order neighbour_of(const Order& order, std::mt19937& random) {
  while (true) {
    Order near = order;
    for (auto moves = 1 + random() % 2; moves > 0; --moves) move_a_step(near, random);
    if (near != order && avx512::Program(near, 2).fits()) return near;
  }
}

Order anneal(MachineCode& code, const Order& first, std::chrono::duration<double> budget, std::mt19937 random) {
  const auto start = std::chrono::steady_clock::now();
  Order order = first, best = first;
  code.assemble(order);
  double time = code.nanoseconds_a_block(100), best_time = time;
  const auto share_used = [&] { return (std::chrono::steady_clock::now() - start) / budget; };
  while (share_used() < 1) {
    const Order next = neighbour_of(order, random);
    code.assemble(next);
    const double allowed = time * (1 + kFirstTolerance * (1 - share_used()) * std::exponential_distribution()(random));
    // Most orders fail the first timing. The rest are timed again, so that one lucky timing is not the time to beat.
    if (code.nanoseconds_a_block(2) > allowed) continue;
    const double next_time = code.nanoseconds_a_block(3);
    if (next_time > allowed) continue;
    order = next;
    time = next_time;
    if (time < best_time) {
      best = order;
      best_time = time;
    }
  }
  return best;
}

void search(int states, double seconds, unsigned seed) {
  const std::span<const int> in_use = avx512::order_for(states);
  const Order first(in_use.begin(), in_use.end());
  MachineCode code(states);
  const Order best = anneal(code, first, std::chrono::duration<double>(seconds), std::mt19937(seed));
  for (const auto& [name, order] : {std::pair{"before", first}, {"after", best}}) {
    code.assemble(order);
    std::cerr << name << ": " << code.nanoseconds_a_block(1000) << " ns a block\n";
  }
  for (const int step : best) std::cout << step << ' ';
}

}  // namespace
}  // namespace hopsum::bench

int main(int argc, char** argv) {
  if (argc != 4 || !__builtin_cpu_supports("avx512vl")) {
    std::cerr << "usage: hopsum-order-round STATES SECONDS SEED, on a processor with AVX-512\n";
    return 2;
  }
  hopsum::bench::search(std::stoi(argv[1]) == 1 ? 1 : 8, std::stod(argv[2]), std::stoi(argv[3]));
}
