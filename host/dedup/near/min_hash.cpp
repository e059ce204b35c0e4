#include "dedup/near/min_hash.h"

namespace hopsum::dedup {
namespace {

constexpr uint64_t stir(uint64_t hash, uint64_t more) {
  hash = (hash ^ more) * 0x9E3779B97F4A7C15;
  return hash ^ hash >> 32;
}

// An odd factor permutes the 32-bit numbers, and those that it is applied to are hashes already.
constexpr auto kFactors = [] {
  std::array<uint32_t, MinHash::kMaxHashes> factors{};
  for (uint64_t state = 0; uint32_t& factor : factors) {
    state = stir(stir(state, 1), 2);
    factor = state | 1;
  }
  return factors;
}();

// std::pow may round differently from one machine to another.
double power(double base, size_t exponent) {
  double result = 1;
  while (exponent-- > 0) result *= base;
  return result;
}

}  // namespace

double Bands::recall_at(double similarity) const { return 1 - power(1 - power(similarity, rows), count); }

Bands Bands::for_threshold(double threshold) {
  for (size_t rows = 2 * kHashesAtOnce;; --rows) {
    for (Bands bands{1, rows}; bands.count * rows <= MinHash::kMaxHashes; ++bands.count) {
      if (bands.recall_at(threshold) >= 0.95 && bands.recall_at(std::min(threshold + 0.05, 1.0)) >= 0.99) return bands;
    }
  }
}

std::span<const uint64_t> MinHash::keys(std::string_view text, Words& words) {
  size_t count = 0;
  uint64_t whole = 0;
  if (words.size() < shingle_) {
    for (const uint8_t byte : bytes_of(words.without_case_and_spacing(text))) whole = stir(whole, byte + 1);
  } else {
    const size_t hashes = (bands_.count * bands_.rows + kHashesAtOnce - 1) / kHashesAtOnce * kHashesAtOnce;
    std::array<uint32_t, kMaxHashes> minima;
    minima.fill(UINT32_MAX);
    words.for_each_shingles(shingle_, [&](size_t /*first*/, std::span<const uint64_t> shingles) {
      words.lanes().minimize(shingles.data(), shingles.size(), kFactors.data(), hashes, minima.data());
      whole = stir(whole, words.lanes().sum_up(shingles.data(), shingles.size()));
    });
    for (; count < bands_.count; ++count) {
      uint64_t key = stir(count, 1 << 16);
      for (size_t row = 0; row < bands_.rows; ++row) key = stir(key, minima[count * bands_.rows + row]);
      keys_[count] = key;
    }
  }
  keys_[count++] = whole;
  return std::span(keys_).first(count);
}

}  // namespace hopsum::dedup
