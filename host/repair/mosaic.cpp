#include "repair/mosaic.h"

#include <algorithm>
#include <bit>

#include "image/pieced_source.h"
#include "repair/io.h"

namespace hopsum::mend {
namespace {

using Copies = std::vector<std::shared_ptr<Source>>;

// Each try hashes the whole file.
constexpr uint64_t kBytesForTries = uint64_t{16} << 30, kMinTries = 4, kMaxTries = 1024;
constexpr size_t kMaxDisputes = size_t{1} << 18;

// A range in which the copies differ, or some cannot be read.
struct Dispute {
  struct Choice {
    size_t copy, votes;

    bool operator==(const Choice&) const = default;
  };

  ByteRange range;
  std::vector<Choice> choices;  // with the most votes first
  size_t chosen = 0;

  size_t lead() const { return choices[0].votes - (choices.size() > 1 ? choices[1].votes : 0); }
};

class Mosaic : public PiecedSource {
 public:
  Mosaic(const Copies& copies, uint64_t size) : copies_(copies), size_(size) {}

  std::optional<uint64_t> size() const override { return size_; }

  std::vector<Dispute> disputes;  // in order; the rest is the first copy's

 private:
  Piece locate_piece(uint64_t offset, uint64_t limit) const override {
    const auto next =
        std::ranges::upper_bound(disputes, offset, {}, [](const Dispute& each) { return each.range.end(); });
    if (next == disputes.end()) return {limit, copies_[0].get(), offset};
    if (offset < next->range.offset) return {std::min(limit, next->range.offset - offset), copies_[0].get(), offset};
    return {std::min(limit, next->range.end() - offset), copies_[next->choices[next->chosen].copy].get(), offset};
  }

  const Copies copies_;
  const uint64_t size_;
};

// What one copy has of a block.
struct Block {
  Block(const Source& copy, ByteRange range) : bytes(range.length) {
    const auto try_read = [&](ByteRange part) {
      try {
        read_sparingly(copy, part.offset, MutableBytes(bytes).subspan(part.offset - range.offset, part.length));
        return true;
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::kIo || copy.disk() == kNetworkDisk) throw;
        return false;
      }
    };
    if (try_read(range)) return;
    in_steps(range, kPageSize, [&](ByteRange page) { is_bad.push_back(!try_read(page)); });
  }

  Bytes bytes;
  std::vector<bool> is_bad;  // for each page, or empty
};

// False if some bytes are in no copy, or the copies have too little in common.
bool find_disputes(const Copies& copies, uint64_t size, Engine& engine, std::vector<Dispute>& disputes) {
  // Damage comes in sectors, but a small file has too few of those to tell places apart.
  const uint64_t unit = std::clamp<uint64_t>(std::bit_floor(size / 64), 1, 512);
  for (uint64_t offset = 0; offset < size; offset += kSliceSize) {
    engine.check_not_cancelled();
    const ByteRange range{offset, std::min<uint64_t>(kSliceSize, size - offset)};
    std::vector<Block> blocks;
    blocks.reserve(copies.size());
    for (const std::shared_ptr<Source>& copy : copies) blocks.emplace_back(*copy, range);
    std::vector<Dispute::Choice> choices;
    for (uint64_t at = 0; at < range.length; at += unit) {
      const ByteRange part{offset + at, std::min(unit, range.length - at)};
      const auto bytes_in = [&](size_t copy) { return chars_of(blocks[copy].bytes).substr(at, part.length); };
      choices.clear();
      for (size_t copy = 0; copy < copies.size(); ++copy) {
        const std::vector<bool>& is_bad = blocks[copy].is_bad;
        if (*copies[copy]->size() < part.end() || (!is_bad.empty() && is_bad[at / kPageSize])) continue;
        const auto same =
            std::ranges::find(choices, bytes_in(copy), [&](const auto& each) { return bytes_in(each.copy); });
        ++(same != choices.end() ? *same : choices.emplace_back(copy, 0)).votes;
      }
      if (choices.empty() || disputes.size() > kMaxDisputes) return false;
      if (choices.size() == 1 && choices[0].copy == 0) continue;
      std::ranges::stable_sort(choices, std::greater(), &Dispute::Choice::votes);
      if (disputes.empty() || disputes.back().range.end() != part.offset || disputes.back().choices != choices)
        disputes.push_back({{part.offset, 0}, choices});
      disputes.back().range.length += part.length;
    }
  }
  return true;
}

}  // namespace

std::shared_ptr<Source> piece_together(const Copies& copies, uint64_t size, Engine& engine,
                                       const std::function<bool(const std::shared_ptr<Source>&)>& is_right) {
  const auto mosaic = std::make_shared<Mosaic>(copies, size);
  if (!find_disputes(copies, size, engine, mosaic->disputes) || mosaic->disputes.empty()) return nullptr;
  // The choices are counted through like the digits of a number, and the closest votes change most often.
  std::vector<Dispute*> digits;
  for (Dispute& dispute : mosaic->disputes) {
    if (dispute.choices.size() > 1) digits.push_back(&dispute);
  }
  std::ranges::stable_sort(digits, {}, &Dispute::lead);
  for (uint64_t tries = std::clamp(kBytesForTries / size, kMinTries, kMaxTries); tries > 0; --tries) {
    if (is_right(mosaic)) return mosaic;
    auto digit = digits.begin();
    for (; digit != digits.end() && ++(*digit)->chosen == (*digit)->choices.size(); ++digit) (*digit)->chosen = 0;
    if (digit == digits.end()) break;
  }
  return nullptr;
}

}  // namespace hopsum::mend
