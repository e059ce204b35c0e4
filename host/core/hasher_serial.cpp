// The parts of Hasher that are for functions with no tree.
#include "core/serial.h"
#include "hopsum/hasher.h"

namespace hopsum {

void Hasher::absorb_side_by_side(std::span<Hasher* const> hashers, std::span<const ByteView> data) {
  if (hashers.empty()) return;
  const Hasher& first = *hashers[0];
  if (first.algorithm_.is_tree()) {
    for (size_t index = 0; index < hashers.size(); ++index) hashers[index]->absorb(data[index]);
    return;
  }
  for (size_t index = 0; index < hashers.size(); ++index) hashers[index]->count_input(data[index].size());
  for (size_t member = 0; member < first.members_.size(); ++member) {
    std::vector<Hasher*> members;
    for (Hasher* hasher : hashers) members.push_back(&hasher->members_[member]);
    absorb_side_by_side(members, data);
  }
  if (!first.members_.empty()) return;

  const size_t rate = first.algorithm_.rate;
  std::vector<LaneRun> runs;
  std::vector<ByteView> rests;
  for (size_t index = 0; index < hashers.size(); ++index) {
    Hasher& hasher = *hashers[index];
    const ByteView top_up = data[index].first(std::min(data[index].size(), (rate - hasher.node_position_) % rate));
    const ByteView aligned = data[index].subspan(top_up.size());
    hasher.absorb_serially(top_up);
    runs.push_back({hasher.node_.data(), aligned.first(aligned.size() - aligned.size() % rate)});
    rests.push_back(aligned.last(aligned.size() % rate));
  }
  absorb_runs(*first.kernel_, first.algorithm_, runs);
  for (size_t index = 0; index < hashers.size(); ++index) hashers[index]->absorb_serially(rests[index]);
}

// A checksum keeps its state at the start of `node_`, and its partial block after that.
uint8_t* Hasher::partial_block() { return reinterpret_cast<uint8_t*>(node_.data()) + checksums::kMaxStateSize; }

void Hasher::absorb_serially(ByteView data) {
  for (Hasher& member : members_) member.absorb(data);
  if (algorithm_.is_sponge()) absorb_into_node(data);
  if (algorithm_.construction != Construction::kChecksum) return;
  const size_t rate = algorithm_.rate;
  while (!data.empty()) {
    LaneRun run{node_.data(), data.first(node_position_ > 0 ? 0 : data.size() - data.size() % rate)};
    size_t count = run.blocks.size();
    if (count == 0) {
      count = std::min(data.size(), rate - node_position_);
      std::copy_n(data.begin(), count, partial_block() + node_position_);
      node_position_ = (node_position_ + count) % rate;
      if (node_position_ == 0) run.blocks = {partial_block(), rate};
    }
    if (!run.blocks.empty()) absorb_runs(*kernel_, algorithm_, {&run, 1});
    data = data.subspan(count);
  }
}

// A function with a fixed output leaves it in `pending_`.
void Hasher::finish_serially(std::optional<uint8_t> domain) {
  if (algorithm_.is_sponge()) pad_node(domain_of(algorithm_, domain));
  if (!algorithm_.has_fixed_length()) return;
  Bytes digest(algorithm_.default_length);
  if (algorithm_.construction == Construction::kSha3) {
    squeeze_node(digest);
  } else if (algorithm_.construction == Construction::kChecksum) {
    checksums::LastBlocks room;
    LaneRun run{node_.data(), pad(checksum_of(algorithm_), partial_block(), size_, room)};
    absorb_runs(*kernel_, algorithm_, {&run, 1});
    write_digest(checksum_of(algorithm_), node_.data(), digest.data());
  } else {
    for (auto hasher = members_.begin(); const auto& [member, offset, length] : members_of(algorithm_)) {
      hasher->finish();
      hasher++->squeeze(MutableBytes(digest).subspan(offset, length));
    }
  }
  pending_ = std::move(digest);
  finished_ = true;
}

}  // namespace hopsum
