#include "engine/resident_runs.h"

#include <algorithm>

namespace hopsum {
namespace {

// Presents ranges on one GPU as if they were consecutive. Bytes that span several ranges have no single address.
class ResidentPieces : public Source {
 public:
  void add(Range piece) {
    ends_.push_back(total() + piece.size);
    pieces_.push_back(std::move(piece));
  }
  uint64_t total() const { return ends_.empty() ? 0 : ends_.back(); }

  Memory memory(uint64_t offset, uint64_t size) const override {
    const auto end = std::ranges::upper_bound(ends_, offset);
    if (end == ends_.end() || offset + size > *end) return {nullptr, Memory::Kind::kDevice, pieces_[0].memory().gpu};
    const Range& piece = pieces_[end - ends_.begin()];
    return piece.source->memory(piece.offset + piece.size - (*end - offset), size);
  }
  uint64_t slice_size() const override { return pieces_[0].source->slice_size(); }

 private:
  std::vector<Range> pieces_;
  std::vector<uint64_t> ends_;
};

bool lie_on_one_gpu(const Memory& first, const Memory& second) {
  return first.is_on_device() && second.is_on_device() && first.gpu == second.gpu;
}

}  // namespace

std::vector<MessageRun> join_resident_runs(std::vector<MessageRun> runs) {
  std::vector<MessageRun> joined;
  for (auto first = runs.begin(), end = first; first != runs.end(); first = end) {
    const Memory home = first->bytes.memory();
    end = std::find_if_not(first + 1, runs.end(),
                           [&](const MessageRun& run) { return lie_on_one_gpu(home, run.bytes.memory()); });
    if (end == first + 1) {
      joined.push_back(std::move(*first));
      continue;
    }
    const auto pieces = std::make_shared<ResidentPieces>();
    std::vector<uint64_t> lengths;
    for (MessageRun& run : std::span(first, end)) {
      pieces->add(std::move(run.bytes));
      lengths.insert(lengths.end(), run.lengths.begin(), run.lengths.end());
    }
    joined.push_back({{pieces, 0, pieces->total()}, std::move(lengths)});
  }
  return joined;
}

}  // namespace hopsum
