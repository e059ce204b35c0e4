#include "image/map_update.h"

#include <algorithm>

#include "image/map_write.h"

namespace hopsum {
namespace {

// Changed leaves are fetched in batches, which bounds the memory and the size of a request.
constexpr uint64_t kMaxBatchSize = uint64_t{1} << 30, kMaxBatchRanges = 16384, kMaxRunLeaves = 4096;

// Gives the leaves before the plan's end, from the map and the image by turns.
class Splicer {
 public:
  using Take = std::function<void(LeafRun)>;

  Splicer(Image& image, const LeafMap& base, const Reuse& plan) : image_(image), base_(base), plan_(plan) {}

  void give(const Take& take) {
    usage.clear();
    old_ = base_.leaves();
    offset_ = kChunkSize;
    std::vector<ByteRange> batch;
    uint64_t batch_size = 0;
    for (ByteRange rest : plan_.changed) {
      while (rest.length > 0) {
        const uint64_t size = std::min(rest.length, kMaxBatchSize - batch_size);
        batch.push_back({rest.offset, size});
        rest = {rest.offset + size, rest.length - size};
        batch_size += size;
        if (batch_size < kMaxBatchSize && batch.size() < kMaxBatchRanges) continue;
        give_batch(std::exchange(batch, {}), take);
        batch_size = 0;
      }
    }
    give_batch(batch, take);
    reuse_up_to(plan_.end, take);
  }

  Usage usage;  // of the changed leaves
  std::function<void(uint64_t)> on_reused;

 private:
  void give_batch(const std::vector<ByteRange>& batch, const Take& take) {
    const auto [fetched, used] = image_.chaining_values(base_.algorithm(), batch);
    add_usage(usage, used);
    ByteView cvs = fetched;
    for (const ByteRange range : batch) {
      reuse_up_to(range.offset, take);
      old_->skip(range.length / kChunkSize);
      while (offset_ < range.end()) {
        const uint64_t count = std::min(kMaxRunLeaves, (range.end() - offset_) / kChunkSize);
        take({count, cvs.first(count * cv_size_)});
        cvs = cvs.subspan(count * cv_size_);
        offset_ += count * kChunkSize;
      }
    }
  }

  void reuse_up_to(uint64_t end, const Take& take) {
    while (offset_ < end) {
      const uint64_t most = std::min(end - offset_, kMaxBatchSize) / kChunkSize;
      const LeafRun run = old_->next(most);
      take(run);
      offset_ += run.count * kChunkSize;
      if (on_reused) on_reused(run.count * kChunkSize);
    }
  }

  Image& image_;
  const LeafMap& base_;
  const Reuse& plan_;
  const size_t cv_size_ = base_.algorithm().cv_size;
  std::optional<MapReader> old_;
  uint64_t offset_ = 0;
};

}  // namespace

HashOutput update_digest(Image& image, const Parameters& parameters, const LeafMap& base, const Reuse& plan,
                         WorkFile* map, const std::function<void(uint64_t)>& on_reused) {
  MapHeader header = begin_map(image, parameters);
  header.is_derived = true;
  const auto writer = map != nullptr ? std::make_shared<MapWriter>(*map, header) : nullptr;

  Splicer splicer(image, base, plan);
  splicer.on_reused = on_reused;
  // If a daemon is lost, the leaves are given again from the start. The new map must get each only once.
  uint64_t recorded = 0;
  const LeafRuns known = [&](const Splicer::Take& take) {
    uint64_t given = 0;
    splicer.give([&](LeafRun run) {
      given += run.count;
      if (writer && given > recorded) {
        run.cvs.empty() ? writer->on_zero_leaves(run.count) : writer->on_chaining_values(run.cvs);
        recorded = given;
      }
      take(run);
    });
  };
  ImageReport report = image.hash(parameters, plan.end > 0 ? known : nullptr, writer);
  if (writer) writer->finish({report.digest.size, report.first_cv, report.tail_cv});
  if (plan.end > 0) {
    add_usage(report.digest.usage, splicer.usage);
    report.digest.usage["cpu"] += kChunkSize;
    report.digest.usage["supplied"] = plan.reused_bytes;
  }
  return std::move(report.digest);
}

}  // namespace hopsum
