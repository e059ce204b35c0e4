#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <string>
#include <vector>

#include "dedup/near/characters.h"
#include "dedup/near/text_lanes.h"
#include "hopsum/hasher.h"

namespace hopsum::dedup {

// The words of one text at a time, after NFC and case folding. docs/near-duplicates.md gives the rule.
class Words {
 public:
  static constexpr size_t kMaxTextSize = size_t{256} << 20, kShinglesAtOnce = 1024;

  explicit Words(const CpuKernel& kernel = best_cpu_kernel());

  void read(std::string_view text);

  size_t size() const { return count_; }
  std::string_view operator[](size_t word) const { return {&folded_[starts_[word]], ends_[word] - starts_[word]}; }
  uint64_t hash(size_t word) const { return hashes_[word]; }
  unsigned weight(size_t word) const {
    return static_cast<uint8_t>(folded_[starts_[word]]) < 0xE0 ? kWordWeight : weight_of_first_character(word);
  }

  // Appends each word and a space. `offsets` gets where each starts in `into`, and then the end.
  void spell(std::string& into, std::vector<uint32_t>& offsets) const;

  // Gives the hash of each run of `length` words, some at a time, with the index of the first.
  void for_each_shingles(size_t length, const auto& take) const {
    std::array<uint64_t, kShinglesAtOnce + kLaneSlack> shingles;
    for (size_t first = 0; first + length <= count_; first += kShinglesAtOnce) {
      const size_t count = std::min(kShinglesAtOnce, count_ - length + 1 - first);
      lanes_.hash_shingles(&hashes_[first], length, count, shingles.data());
      take(first, std::span<const uint64_t>(shingles.data(), count));
    }
  }

  // The same for texts that differ only in case and spacing. It ends the use of the words, and lasts as they would.
  std::string_view without_case_and_spacing(std::string_view text);

  const TextLanes& lanes() const { return lanes_; }

 private:
  template <bool kForWords>
  size_t fold(std::string_view text);
  unsigned weight_of_first_character(size_t word) const;

  const TextLanes& lanes_;
  std::string folded_;
  std::vector<int32_t> codes_, room_;
  size_t count_ = 0, capacity_ = 0;
  std::unique_ptr<uint32_t[]> starts_, ends_;  // in `folded_`
  std::unique_ptr<uint64_t[]> hashes_;
};

}  // namespace hopsum::dedup
