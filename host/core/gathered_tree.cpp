#include "core/gathered_tree.h"

#include "core/encoding.h"
#include "core/leaf.h"
#include "core/sponges.h"

namespace hopsum {

void GatheredTree::add_bytes(ByteView bytes) {
  node_.reserve(node_size_);
  Bytes& into = node_.size() < kChunkSize ? node_ : tail_;
  into.insert(into.end(), bytes.begin(), bytes.end());
  if (node_.size() == kChunkSize) node_.insert(node_.end(), kHopMarker.begin(), kHopMarker.end());
}

void GatheredTree::finish_side_by_side(const CpuKernel& kernel, const Parameters& parameters,
                                       std::span<GatheredTree> trees) {
  const uint32_t cv_size = parameters.algorithm.cv_size;
  const Bytes suffix = encode_suffix(parameters.customization);
  std::vector<SpongeJob> leaves, nodes;
  for (GatheredTree& tree : trees) {
    Bytes &node = tree.node_, &tail = tree.tail_;
    tail.insert(tail.end(), suffix.begin(), suffix.end());
    const size_t known = node.size(), count = (tail.size() + kChunkSize - 1) / kChunkSize;
    node.resize(known + count * cv_size);
    const ShortString trailer = final_node_trailer((node.size() - kChunkSize - kHopMarker.size()) / cv_size);
    node.insert(node.end(), trailer.view().begin(), trailer.view().end());
    for (size_t leaf = 0; leaf < count; ++leaf) {
      const auto size = static_cast<uint32_t>(std::min(kChunkSize, tail.size() - leaf * kChunkSize));
      leaves.push_back(
          {&tail[leaf * kChunkSize], nullptr, &node[known + leaf * cv_size], size, 0, cv_size, keccak::kLeafDomain});
    }
    nodes.push_back({node.data(), nullptr, tree.digest_, static_cast<uint32_t>(node.size()), 0,
                     static_cast<uint32_t>(parameters.length), keccak::kFinalNodeDomain});
  }
  run_sponges(kernel, parameters.algorithm, leaves);
  run_sponges(kernel, parameters.algorithm, nodes);
}

}  // namespace hopsum
