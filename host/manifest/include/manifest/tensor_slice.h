// Reads stored tensors as a loader would leave them in memory: cut to one rank's shard, cast, and joined.
#pragma once

#include <atomic>

#include "manifest/checkpoint.h"
#include "manifest/float_cast.h"

namespace hopsum {

// The first index and the number of indexes, along each axis.
using TensorBox = std::vector<std::pair<uint64_t, uint64_t>>;

// Boxes of stored tensors, one after another, each in C order. Nothing is read until `bytes` is.
class TensorSlice {
 public:
  // With a `type`, as a safetensors header names it, values of another type are cast to it.
  explicit TensorSlice(std::optional<std::string> type = {}) : type_(std::move(type)) {}

  // Throws if the box is not within the tensor, or there is no such cast.
  void append(const Range& tensor, const TensorForm& form, const TensorBox& box);

  const Range& bytes() const { return bytes_; }

  // What any values are cast to, and whether a finite one that has been read became infinite.
  std::optional<FloatType> cast() const { return cast_; }
  bool has_overflowed() const { return *has_overflowed_; }

 private:
  std::optional<std::string> type_;
  std::optional<FloatType> cast_;
  std::shared_ptr<std::atomic<bool>> has_overflowed_ = std::make_shared<std::atomic<bool>>(false);
  Range bytes_ = range_of_zeros(0);
};

}  // namespace hopsum
