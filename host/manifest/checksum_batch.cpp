#include "checksum_batch.h"

#include <algorithm>

#include "image/pieced_source.h"

namespace hopsum {
namespace {

// The CRC of a whole file is joined from those of stretches, so that all cores share it.
constexpr uint64_t kCrcStretchSize = uint64_t{32} << 20;

class StretchSource : public PiecedSource {
 public:
  explicit StretchSource(Range range) : range_(std::move(range)) {}

  std::optional<uint64_t> size() const override { return range_.size; }
  uint64_t disk() const override { return range_.source->disk(); }
  uint64_t longest_read() const override { return range_.source->longest_read(); }
  void check_unchanged() const override { range_.source->check_unchanged(); }

  size_t read_next(MutableBytes into, const std::atomic<bool>* /*stop*/) override {
    const size_t count = std::min<uint64_t>(into.size(), range_.size - position_);
    read(std::exchange(position_, position_ + count), into.first(count));
    return count;
  }

 private:
  Piece locate_piece(uint64_t offset, uint64_t limit) const override {
    return {std::min(limit, range_.size - offset), range_.source.get(), range_.offset + offset};
  }

  const Range range_;
  uint64_t position_ = 0;
};

struct RunningCrc : Consumer {
  explicit RunningCrc(const Crc& function) : crc(function) {}
  void on_bytes(ByteView bytes) override { value = crc.extend(value, bytes); }

  const Crc& crc;
  uint64_t value = 0;
};

Bytes bytes_of_crc(const Crc& crc, uint64_t value) {
  Bytes bytes(crc.length);
  for (size_t index = bytes.size(); index-- > 0; value >>= 8) bytes[index] = value & 0xFF;
  return bytes;
}

std::vector<uint64_t> stretch_sizes(const ChecksumRecipe& recipe, uint64_t size) {
  if (!recipe.part_sizes.empty()) return recipe.part_sizes;
  if (recipe.function.crc == nullptr || size == 0) return {size};
  std::vector<uint64_t> sizes((size - 1) / kCrcStretchSize, kCrcStretchSize);
  sizes.push_back(size - sizes.size() * kCrcStretchSize);
  return sizes;
}

}  // namespace

// One file, whose stretches end in any order.
struct ChecksumBatch::Work {
  struct Result {
    std::optional<Error> error;
    Version version;
    Bytes digest;
    uint64_t crc = 0;
  };

  std::optional<Error> error() const {
    for (const Result& result : results) {
      if (result.error) return result.error;
      if (result.version != results[0].version) return file_changed();
    }
    return std::nullopt;
  }

  Bytes value() const {
    const auto& [crc, algorithm] = request.recipe.function;
    if (request.recipe.part_sizes.empty()) {
      if (crc == nullptr) return results[0].digest;
      uint64_t whole = results[0].crc;
      for (size_t index = 1; index < sizes.size(); ++index) whole = crc->join(whole, results[index].crc, sizes[index]);
      return bytes_of_crc(*crc, whole);
    }
    Bytes of_parts;
    for (const Result& result : results)
      std::ranges::copy(crc != nullptr ? bytes_of_crc(*crc, result.crc) : result.digest, std::back_inserter(of_parts));
    return crc != nullptr ? bytes_of_crc(*crc, crc->extend(0, of_parts)) : hash(of_parts, {algorithm});
  }

  const Request request;
  const std::vector<uint64_t> sizes = stretch_sizes(request.recipe, request.size);
  std::vector<Result> results = std::vector<Result>(sizes.size());
  std::atomic<size_t> unfinished = sizes.size();
};

class ChecksumBatch::Stretch : public FileBatch::Member {
 public:
  Stretch(ChecksumBatch& batch, std::shared_ptr<Work> work, size_t index, uint64_t offset)
      : batch_(batch),
        work_(std::move(work)),
        result_(work_->results[index]),
        offset_(offset),
        size_(work_->sizes[index]) {
    const auto& [crc, algorithm] = work_->request.recipe.function;
    if (crc != nullptr) {
      crc_ = std::make_shared<RunningCrc>(*crc);
    } else {
      parameters = std::make_shared<const Parameters>(Parameters{algorithm});
    }
  }

 private:
  Opened open() override {
    const Request& request = work_->request;
    Opened file = batch_.storage_.open(request.path, request.origin, batch_.caching_);
    if (file.version.size() != request.size) throw file_changed();
    if (file.source->size() != request.size) throw Error(ErrorKind::kIo, "its stated size is wrong");
    result_.version = file.version;
    if (size_ == request.size) return file;
    return {std::make_shared<StretchSource>(Range{file.source, offset_, size_}), Version({.size = size_})};
  }

  Operation start(Engine& engine, Opened opened, OperationOptions options) override {
    if (parameters) return engine.start(std::move(opened.source), *parameters, std::move(options));
    options.product = Product::kBytes;
    options.consumer = crc_;
    return engine.start(std::move(opened.source), {}, std::move(options));
  }

  void finish(FileOutcome outcome) override {
    if (!outcome.error && outcome.output.size != size_) outcome.error = file_changed();
    if (outcome.error) {
      result_.error = std::move(outcome.error);
    } else if (parameters) {
      result_.digest = outcome.output.first(parameters->length);
    } else {
      result_.crc = crc_->value;
    }
    if (--work_->unfinished > 0) return;
    const std::optional<Error> error = work_->error();
    work_->request.done(error, error ? Bytes() : work_->value());
    --batch_.unfinished_;
  }

  ChecksumBatch& batch_;
  const std::shared_ptr<Work> work_;
  Work::Result& result_;
  const uint64_t offset_, size_;
  std::shared_ptr<RunningCrc> crc_;
};

ChecksumBatch::~ChecksumBatch() {
  batch_->cancel();
  storage_.engine().work_until([&] { return batch_->is_idle(); });
}

void ChecksumBatch::add(Request request) {
  const std::shared_ptr<Work> work(new Work{std::move(request)});
  std::vector<std::shared_ptr<FileBatch::Member>> stretches(work->sizes.size());
  uint64_t offset = 0;
  for (size_t index = 0; index < stretches.size(); offset += work->sizes[index++])
    stretches[index] = std::make_shared<Stretch>(*this, work, index, offset);
  ++unfinished_;
  batch_->add(std::move(stretches));
}

void ChecksumBatch::finish() {
  storage_.engine().work_until([&] { return unfinished_ == 0; });
  storage_.engine().check_not_cancelled();
}

}  // namespace hopsum
