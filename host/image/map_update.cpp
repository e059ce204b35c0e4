#include "image/map_update.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>
#include <set>

#include "core/sponges.h"
#include "image/map_write.h"

namespace hopsum {
namespace {

// A spinning disk reads them in a few seconds, and they catch 99 in 100 lists that miss 2% of the image.
constexpr uint64_t kSampledLeaves = 256;

// Changed leaves are fetched in batches, which bounds the memory and the size of a request.
constexpr uint64_t kMaxBatchSize = uint64_t{1} << 30, kMaxBatchRanges = 16384, kMaxRunLeaves = 4096;

class Collector : public Consumer {
 public:
  explicit Collector(const Algorithm& algorithm) : zero_(zero_leaf_cv(algorithm)) {}

  void on_chaining_values(ByteView more) override { cvs.insert(cvs.end(), more.begin(), more.end()); }
  void on_zero_leaves(uint64_t count) override {
    for (; count > 0; --count) on_chaining_values(zero_);
  }

  Bytes cvs;

 private:
  const ByteView zero_;
};

// Which leaves come from where. All offsets are on chunk boundaries.
struct Plan {
  uint64_t end;                         // from here on, everything is read
  std::vector<ByteRange> changed = {};  // between the first chunk and `end`
  uint64_t reused_bytes = 0;

  Plan(const Image& image, const LeafMap& base, const std::vector<ByteRange>& listed)
      : end((std::max<uint64_t>(std::min(*image.size, base.size()), 1) - 1) / kChunkSize * kChunkSize) {
    if (end == 0) return;
    for (const ByteRange range : listed) {
      const uint64_t first = std::max<uint64_t>(range.offset / kChunkSize * kChunkSize, kChunkSize);
      const uint64_t last = round_up(std::min(range.end(), end), kChunkSize);
      if (range.length > 0 && first < last) extend(changed, {first, last - first});
    }
    reused_bytes = end - kChunkSize;
    for (const ByteRange range : changed) reused_bytes -= range.length;
  }

  // Other leaves on each run, so that nightly runs add up.
  std::vector<ByteRange> sample() const {
    const uint64_t leaves = reused_bytes / kChunkSize;
    std::mt19937_64 random(std::random_device{}());
    std::set<uint64_t> ranks;
    for (uint64_t top = leaves - std::min(leaves, kSampledLeaves); top < leaves; ++top) {
      if (!ranks.insert(std::uniform_int_distribution<uint64_t>(0, top)(random)).second) ranks.insert(top);
    }
    std::vector<ByteRange> chosen;
    uint64_t skipped = kChunkSize;
    auto next = changed.begin();
    for (const uint64_t rank : ranks) {
      for (; next != changed.end() && next->offset <= rank * kChunkSize + skipped; ++next) skipped += next->length;
      chosen.push_back({rank * kChunkSize + skipped, kChunkSize});
    }
    return chosen;
  }
};

// Gives the leaves before the plan's end, from the map and the image by turns.
class Splicer {
 public:
  using Take = std::function<void(LeafRun)>;

  Splicer(Image& image, const LeafMap& base, const Plan& plan)
      : image_(image), base_(base), plan_(plan), sample_(plan.sample()), sample_cvs_(fetch(sample_)) {}

  void give(const Take& take) {
    usage.clear();
    old_ = base_.leaves();
    offset_ = kChunkSize;
    sampled_ = 0;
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

  uint64_t sampled_bytes() const { return sample_.size() * kChunkSize; }

  Usage usage;  // of the changed leaves
  std::function<void(uint64_t)> on_reused;

 private:
  Bytes fetch(const std::vector<ByteRange>& ranges) {
    const auto collector = std::make_shared<Collector>(base_.algorithm());
    if (!ranges.empty()) add_usage(usage, image_.read_leaves(base_.algorithm(), ranges, collector));
    return std::move(collector->cvs);
  }

  void give_batch(const std::vector<ByteRange>& batch, const Take& take) {
    const Bytes fetched = fetch(batch);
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
      check_sample(run);
      take(run);
      offset_ += run.count * kChunkSize;
      if (on_reused) on_reused(run.count * kChunkSize);
    }
  }

  void check_sample(const LeafRun& run) {
    for (; sampled_ < sample_.size() && sample_[sampled_].offset < offset_ + run.count * kChunkSize; ++sampled_) {
      const uint64_t offset = sample_[sampled_].offset;
      const ByteView saved = run.cvs.empty() ? zero_leaf_cv(base_.algorithm())
                                             : run.cvs.subspan((offset - offset_) / kChunkSize * cv_size_, cv_size_);
      if (std::ranges::equal(saved, ByteView(sample_cvs_).subspan(sampled_ * cv_size_, cv_size_))) continue;
      throw Error(ErrorKind::kIo,
                  fmt::format("the 8 KiB at offset {} differ from {}, though they are not among the changes: the list "
                              "is incomplete, the map is of another image, or the data is damaged",
                              offset, base_.path()),
                  remedy::kCheckMap);
    }
  }

  Image& image_;
  const LeafMap& base_;
  const Plan& plan_;
  const size_t cv_size_ = base_.algorithm().cv_size;
  const std::vector<ByteRange> sample_;
  const Bytes sample_cvs_;
  std::optional<MapReader> old_;
  uint64_t offset_ = 0;
  size_t sampled_ = 0;
};

}  // namespace

std::vector<ByteRange> changes_in_overlay(Image& image, const LeafMap& base) {
  const auto refuse = [&](const std::string& why, std::string_view remedy = {}) {
    hopsum::refuse(base.path() + " " + why, remedy);
  };
  if (image.layers.size() < 2)
    hopsum::refuse("it has no backing file, so only a list can say what has changed", remedy::kChangeList);
  const MapHeader& header = base.header();
  const std::span<const ImageLayer> backing = std::span(image.layers).subspan(1);
  const auto is_same = [](const ImageLayer& one, const ImageLayer& other) {
    return one.format == other.format && one.version.is_same_on_any_mount(other.version);
  };
  if (!header.has_versions())
    refuse("is of a device, a pipe or a range, so nothing shows that it is of the backing file");
  if (header.layers[0].version == backing[0].version && header.layers[0].format != backing[0].format)
    refuse("is not of the backing file as the guest sees it, but for another image format", remedy::kImageFormat);
  if (!std::ranges::equal(header.layers, backing, is_same))
    refuse("is not the map of its backing file, or that or a file below it has changed since");
  if (!header.was_settled()) refuse("was begun when the backing file's times were not yet in the past; write it again");
  return image.overlay();
}

UpdatedDigest update_digest(Image& image, const Parameters& parameters, const LeafMap& base,
                            const std::vector<ByteRange>& changed, WorkFile* map,
                            const std::function<void(uint64_t)>& on_reused) {
  MapHeader header = begin_map(image, parameters);
  header.is_derived = true;
  const auto writer = map != nullptr ? std::make_shared<MapWriter>(*map, header) : nullptr;

  const Plan plan(image, base, changed);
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
  return {std::move(report.digest), plan.reused_bytes, splicer.sampled_bytes()};
}

}  // namespace hopsum
