#include "manifest/tensor_slice.h"

#include <algorithm>
#include <array>

#include "input/buffer.h"

namespace hopsum {
namespace {

// What is read at once before it is gathered or cast. It stays in a core's cache.
constexpr uint64_t kStagingSize = uint64_t{128} << 10;

// Reading past a gap of up to this size costs less than another system call.
constexpr uint64_t kMaxGapToRead = 4096;

// Bytes that are made from stored ones, in the same order. The engine reads them ahead if those are not cached.
class DerivedSource : public Source {
 public:
  explicit DerivedSource(Range stored) : stored_(std::move(stored)) {}

  bool is_cached(uint64_t offset, uint64_t size) const override {
    const uint64_t first = stored_offset(offset);
    return stored_.source->is_cached(stored_.offset + first, stored_offset(offset + size - 1) + 1 - first);
  }
  uint64_t disk() const override { return stored_.source->disk(); }

 protected:
  virtual uint64_t stored_offset(uint64_t offset) const = 0;

  Range stored_;
};

// Runs of bytes that lie apart, such as some columns of each row.
class BoxSource : public DerivedSource {
 public:
  struct Axis {
    uint64_t count, stride;
  };

  // The innermost axis comes first.
  BoxSource(Range stored, uint64_t run_size, std::vector<Axis> axes)
      : DerivedSource(std::move(stored)), run_size_(run_size), axes_(std::move(axes)) {}

  void read(uint64_t offset, MutableBytes into) const override {
    if (into.empty()) return;
    thread_local Buffer staging;
    const uint64_t end = stored_offset(offset + into.size() - 1) + 1;
    const uint64_t read_ahead = axes_[0].stride - run_size_ <= kMaxGapToRead ? kStagingSize : 0;
    ByteView staged;
    for (uint64_t staged_from = 0; !into.empty();) {
      const uint64_t from = stored_offset(offset), count = std::min(into.size(), run_size_ - offset % run_size_);
      if (count >= read_ahead) {
        stored_.part(from, count).read(into.data());
      } else {
        if (from + count > staged_from + staged.size()) {
          staged = staging.view_of(stored_.part(from, std::min(read_ahead, end - from)));
          staged_from = from;
        }
        std::ranges::copy(staged.subspan(from - staged_from, count), into.begin());
      }
      offset += count;
      into = into.subspan(count);
    }
  }

 private:
  uint64_t stored_offset(uint64_t offset) const override {
    uint64_t run = offset / run_size_, position = offset % run_size_;
    for (const auto [count, stride] : axes_) {
      position += run % count * stride;
      run /= count;
    }
    return position;
  }

  uint64_t run_size_;
  std::vector<Axis> axes_;
};

class CastSource : public DerivedSource {
 public:
  CastSource(Range stored, FloatType from, FloatType to, std::shared_ptr<std::atomic<bool>> has_overflowed)
      : DerivedSource(std::move(stored)), from_(from), to_(to), has_overflowed_(std::move(has_overflowed)) {}

  void read(uint64_t offset, MutableBytes into) const override {
    const size_t size = size_of(to_);
    while (!into.empty()) {
      const size_t skipped = offset % size;
      size_t count = std::min(into.size() / size, kStagingSize / size_of(from_)) * size;
      if (skipped == 0 && count > 0) {
        cast(offset, into.first(count));
      } else {
        std::array<uint8_t, sizeof(float)> value{};
        cast(offset, std::span(value).first(size));
        count = std::min(into.size(), size - skipped);
        std::copy_n(&value[skipped], count, into.begin());
      }
      offset += count;
      into = into.subspan(count);
    }
  }

 private:
  uint64_t stored_offset(uint64_t offset) const override { return offset / size_of(to_) * size_of(from_); }

  void cast(uint64_t offset, MutableBytes values) const {
    thread_local Buffer staging;
    const ByteView stored = staging.view_of(stored_.part(stored_offset(offset), stored_offset(values.size())));
    if (cast_floats(from_, stored, to_, values.data())) *has_overflowed_ = true;
  }

  FloatType from_, to_;
  std::shared_ptr<std::atomic<bool>> has_overflowed_;
};

Range box_of(const Range& tensor, const std::vector<uint64_t>& shape, const TensorBox& box) {
  const auto is_within = [](const auto& part, uint64_t extent) {
    return part.first <= extent && part.second <= extent - part.first;
  };
  if (!std::ranges::equal(box, shape, is_within)) refuse("a slice is not within its tensor");
  uint64_t elements = 1, chosen = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    elements *= shape[axis];
    chosen *= box[axis].second;
  }
  if (chosen == elements) return tensor;
  if (chosen == 0) return tensor.part(0, 0);
  if (tensor.size % elements != 0) refuse("a tensor whose elements are not whole bytes cannot be sliced");

  uint64_t stride = tensor.size / elements, run_size = stride, start = 0;
  const uint64_t size = chosen * stride;
  std::vector<BoxSource::Axis> axes;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
    const auto [first, count] = box[axis];
    start += first * stride;
    if (run_size == stride) {
      run_size *= count;
    } else if (count > 1) {
      axes.push_back({count, stride});
    }
  }
  if (axes.empty()) return tensor.part(start, size);
  return {std::make_shared<BoxSource>(tensor.part(start, tensor.size - start), run_size, std::move(axes)), 0, size};
}

}  // namespace

void TensorSlice::append(const Range& tensor, const TensorForm& form, const TensorBox& box) {
  Range part = box_of(tensor, form.shape, box);
  if (type_ && *type_ != form.type) {
    const FloatType from = float_type_named(form.type), to = float_type_named(*type_);
    part = {std::make_shared<CastSource>(part, from, to, has_overflowed_), 0, part.size / size_of(from) * size_of(to)};
    cast_ = to;
  }
  if (part.size > 0) bytes_ = bytes_.size == 0 ? std::move(part) : join_ranges(std::move(bytes_), std::move(part));
}

}  // namespace hopsum
