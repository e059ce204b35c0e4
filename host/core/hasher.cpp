#include "hopsum/hasher.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "core/encoding.h"
#include "core/leaf.h"
#include "core/serial.h"
#include "core/sponges.h"
#include "core/wipe.h"

namespace hopsum {
namespace {

constexpr size_t kMaxCvSize = 64;
constexpr std::array<uint8_t, kChunkSize> kZeros{};

[[noreturn]] void misuse(const char* what) { throw Error(ErrorKind::kInvalidArgument, what); }

uint8_t* state_bytes(KeccakState& state) { return reinterpret_cast<uint8_t*>(state.data()); }

}  // namespace

Hasher::Hasher(const Algorithm& algorithm, const CpuKernel& kernel) : algorithm_(algorithm), kernel_(&kernel) {
  check_ending(algorithm, {}, {});
  if (algorithm.construction == Construction::kChecksum) start(checksum_of(algorithm), node_.data());
  if (algorithm.construction != Construction::kSeveral) return;
  for (const OutputPart& part : members_of(algorithm)) members_.emplace_back(part.algorithm, kernel);
}

void Hasher::absorb(ByteView data) {
  count_input(data.size());
  if (!algorithm_.is_tree()) {
    absorb_serially(data);
    return;
  }
  const ByteView rest = absorb_groups(data);
  pending_.insert(pending_.end(), rest.begin(), rest.end());
}

void Hasher::absorb_zeros(uint64_t count) {
  if (finished_) misuse("cannot absorb after the end of the message");
  if (count > std::numeric_limits<uint64_t>::max() - size_) misuse("a message is limited to 2^64 - 1 bytes");
  while (count > 0) {
    uint64_t step = std::min<uint64_t>(count, kChunkSize - size_ % kChunkSize);
    if (algorithm_.is_tree() && size_ > 0 && step == kChunkSize) {
      // This size is a multiple of both rates and of both sizes of chaining value.
      std::array<uint8_t, 21 * 17 * 32> cvs;
      const size_t leaves = std::min<uint64_t>(count / kChunkSize, cvs.size() / algorithm_.cv_size);
      const ByteView cv = zero_leaf_cv(algorithm_);
      for (size_t leaf = 0; leaf < leaves; ++leaf) std::ranges::copy(cv, &cvs[leaf * cv.size()]);
      for (step = 0; count - step >= leaves * kChunkSize; step += leaves * kChunkSize) {
        absorb_chaining_values({cvs.data(), leaves * cv.size()});
      }
    } else {
      absorb({kZeros.data(), step});
    }
    count -= step;
  }
}

void Hasher::absorb_chaining_values(ByteView cvs) {
  if (!algorithm_.is_tree()) misuse("only KT128, KT256 and M14 take chaining values");
  if (size_ == 0 || size_ % kChunkSize != 0) misuse("chaining values must start at a non-zero multiple of 8192 bytes");
  if (cvs.size() % algorithm_.cv_size != 0) misuse("the chaining values are not a whole number");
  const uint64_t leaves = cvs.size() / algorithm_.cv_size;
  count_input(leaves * kChunkSize);
  fold_pending();
  absorb_into_node(cvs);
  chunks_ += leaves;
}

void Hasher::finish(ByteView customization, std::optional<uint8_t> domain) { finish_with({}, customization, domain); }

void Hasher::finish_with(ByteView last, ByteView customization, std::optional<uint8_t> domain) {
  check_ending(algorithm_, customization, domain);
  if (!algorithm_.is_tree()) {
    absorb(last);
    finish_serially(domain);
    return;
  }
  count_input(last.size());
  ByteView rest = absorb_groups(last);
  if (!pending_.empty()) rest = pending_;

  const ShortString length = length_encode(customization.size());
  if (chunks_ == 0 && rest.size() + customization.size() + length.view().size() <= kChunkSize) {
    for (const ByteView piece : {rest, customization, length.view()}) absorb_into_node(piece);
    pad_node(keccak::kSingleNodeDomain);
    return;
  }
  if (customization.empty()) {
    fold_chunks(rest, length.view());
  } else {
    fold_chunks(rest, encode_suffix(customization));
  }
  close_tree();
}

void Hasher::finish_with_tail_cv(ByteView cv, size_t tail_size, ByteView customization) {
  if (cv.size() != algorithm_.cv_size || tail_size == 0 || tail_size >= kChunkSize)
    misuse("a tail is one leaf of 1 to 8191 bytes");
  absorb_chaining_values(cv);
  size_ -= kChunkSize - tail_size;
  const Bytes suffix = encode_suffix(customization);
  fold_chunks(ByteView(suffix).subspan(std::min(suffix.size(), kChunkSize - tail_size)), {});
  close_tree();
}

void Hasher::close_tree() {
  absorb_into_node(final_node_trailer(chunks_ - 1).view());
  pad_node(keccak::kFinalNodeDomain);
}

void Hasher::squeeze(MutableBytes output) {
  if (!finished_) misuse("cannot squeeze before the end of the message");
  if (output.empty()) misuse("the output length must be at least 1 byte");
  if (!algorithm_.has_fixed_length()) return squeeze_node(output);
  if (output.size() > pending_.size()) misuse("this function's output is not that long");
  std::copy_n(pending_.begin(), output.size(), output.begin());
  pending_.erase(pending_.begin(), pending_.begin() + std::ssize(output));
}

void Hasher::squeeze_node(MutableBytes output) {
  while (!output.empty()) {
    if (node_position_ == algorithm_.rate) {
      kernel_->single.permute(node_.data(), algorithm_.rounds);
      node_position_ = 0;
    }
    const size_t count = std::min(output.size(), algorithm_.rate - node_position_);
    std::memcpy(output.data(), state_bytes(node_) + node_position_, count);
    node_position_ += count;
    output = output.subspan(count);
  }
}

void Hasher::reset() {
  wipe(node_.data(), sizeof node_);
  wipe(pending_.data(), pending_.size());
  *this = Hasher(algorithm_, *kernel_);
}

void Hasher::count_input(uint64_t bytes) {
  if (finished_) misuse("cannot absorb after the end of the message");
  if (bytes > std::numeric_limits<uint64_t>::max() - size_) misuse("a message is limited to 2^64 - 1 bytes");
  size_ += bytes;
}

// Hashes every full group of chunks. Returns what is left over, which is empty if anything is pending.
// The suffix is never empty, so a whole chunk of the message is known to be part of a tree.
ByteView Hasher::absorb_groups(ByteView data) {
  const size_t group_size = kernel_->wide.lanes * kChunkSize;
  if (!pending_.empty()) {
    const ByteView top_up = data.first(std::min(data.size(), group_size - pending_.size()));
    pending_.insert(pending_.end(), top_up.begin(), top_up.end());
    data = data.subspan(top_up.size());
    if (pending_.size() == group_size) fold_pending();
  }
  if (data.size() < group_size) return data;
  const size_t whole = data.size() / group_size * group_size;
  fold_chunks(data.first(whole), {});
  return data.subspan(whole);
}

void Hasher::fold_pending() {
  fold_chunks(pending_, {});
  pending_.clear();
}

// Folds head || tail, which starts on a chunk boundary, into the node.
void Hasher::fold_chunks(ByteView head, ByteView tail) {
  const size_t lanes = kernel_->wide.lanes;
  const size_t chunks = (head.size() + tail.size() + kChunkSize - 1) / kChunkSize;
  for (size_t chunk = 0; chunk < chunks; chunk += lanes) {
    fold_group(head, tail, chunk * kChunkSize, std::min(lanes, chunks - chunk));
  }
}

void Hasher::fold_group(ByteView head, ByteView tail, size_t offset, size_t count) {
  std::array<uint8_t, kMaxLanes * kMaxCvSize> cvs;
  const size_t first_leaf = chunks_ == 0 ? 1 : 0;
  chunks_ += count;
  if (first_leaf == 0 && offset + count * kChunkSize <= head.size()) {
    hash_leaves_on(*kernel_, algorithm_, head.subspan(offset, count * kChunkSize), cvs.data());
    absorb_into_node({cvs.data(), count * algorithm_.cv_size});
    return;
  }

  // The first chunk and a short last chunk go in the same SIMD call as the whole leaves beside them.
  std::array<SpongeJob, kMaxLanes> jobs;
  for (size_t index = 0; index < count; ++index) {
    const ChunkPieces at = locate_chunk(head.size(), tail.size(), offset + index * kChunkSize);
    jobs[index] = {head.data() + at.head_offset,
                   tail.data() + at.tail_offset,
                   &cvs[index * algorithm_.cv_size],
                   static_cast<uint32_t>(at.head_size),
                   static_cast<uint32_t>(at.tail_size),
                   algorithm_.cv_size,
                   keccak::kLeafDomain};
  }
  if (first_leaf == 1) {
    jobs[0].output = state_bytes(node_);
    jobs[0].output_size = sizeof node_;
    jobs[0].domain = SpongeJob::kUnfinished;
  }
  // If one job is long and the other short, two single calls are cheaper than one wide call.
  const bool apart = count == 2 && jobs[1].head_size + jobs[1].tail_size < kChunkSize / 4;
  run_sponges(*kernel_, algorithm_, std::span(jobs).first(apart ? 1 : count));
  if (apart) run_sponges(*kernel_, algorithm_, std::span(jobs).subspan(1, 1));

  if (first_leaf == 1) {
    const ChunkPieces first = locate_chunk(head.size(), tail.size(), 0);
    const size_t absorbed = kChunkSize - kChunkSize % algorithm_.rate;
    const size_t from_head = std::min(absorbed, first.head_size);
    absorb_into_node(head.first(first.head_size).subspan(from_head));
    absorb_into_node(tail.first(first.tail_size).subspan(absorbed - from_head));
    absorb_into_node(kHopMarker);
  }
  absorb_into_node(ByteView(cvs).first(count * algorithm_.cv_size).subspan(first_leaf * algorithm_.cv_size));
}

void Hasher::absorb_into_node(ByteView data) {
  const size_t rate = algorithm_.rate;
  while (!data.empty()) {
    if (node_position_ == 0 && data.size() >= rate) {
      const uint8_t* input = data.data();
      const size_t blocks = data.size() / rate;
      kernel_->single.absorb(node_.data(), rate, algorithm_.rounds, &input, blocks, 0);
      data = data.subspan(blocks * rate);
      continue;
    }
    const size_t count = std::min(data.size(), rate - node_position_);
    uint8_t* block = state_bytes(node_) + node_position_;
    for (size_t index = 0; index < count; ++index) block[index] ^= data[index];
    data = data.subspan(count);
    node_position_ += count;
    if (node_position_ == rate) {
      kernel_->single.permute(node_.data(), algorithm_.rounds);
      node_position_ = 0;
    }
  }
}

void Hasher::pad_node(uint8_t domain) {
  state_bytes(node_)[node_position_] ^= domain;
  state_bytes(node_)[algorithm_.rate - 1] ^= 0x80;
  node_position_ = algorithm_.rate;  // the first squeeze permutes
  finished_ = true;
}

Bytes hash(ByteView message, const Parameters& parameters) {
  parameters.validate();
  Hasher hasher(parameters.algorithm);
  hasher.finish_with(message, parameters.customization, parameters.domain);
  Bytes digest(parameters.length);
  hasher.squeeze(digest);
  return digest;
}

Bytes hash_leaves(ByteView leaves, const Algorithm& algorithm) {
  if (!algorithm.is_tree()) misuse("only KT128, KT256 and M14 have leaves");
  if (leaves.size() % kChunkSize != 0) misuse("leaves are whole multiples of 8192 bytes");
  Bytes cvs(leaves.size() / kChunkSize * algorithm.cv_size);
  hash_leaves_on(best_cpu_kernel(), algorithm, leaves, cvs.data());
  return cvs;
}

}  // namespace hopsum
