#include "image/map_reuse.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>
#include <set>

#include "core/sponges.h"

namespace hopsum {
namespace {

using Ranges = std::vector<ByteRange>;

// A spinning disk reads them in a few seconds, and they catch 99 in 100 lists that miss 2% of the image.
constexpr uint64_t kSampledLeaves = 256;

// An image that is cut inside a block or a cluster keeps that one, with zeros at its end. None is larger than this.
constexpr uint64_t kMaxBlockSize = uint64_t{2} << 20;

uint64_t total_length(const Ranges& ranges) {
  uint64_t total = 0;
  for (const ByteRange range : ranges) total += range.length;
  return total;
}

Ranges whole_chunks_in(const Ranges& ranges) {
  Ranges chunks;
  for (const ByteRange range : ranges) {
    const uint64_t begin = round_up(range.offset, kChunkSize), end = range.end() / kChunkSize * kChunkSize;
    if (begin < end) chunks.push_back({begin, end - begin});
  }
  return chunks;
}

// It picks other leaves in each run, so that nightly runs add up.
void add_sample_of(const Ranges& ranges, Ranges& sample) {
  const uint64_t leaves = total_length(ranges) / kChunkSize;
  std::mt19937_64 random(std::random_device{}());
  std::set<uint64_t> ranks;
  for (uint64_t top = leaves - std::min(leaves, kSampledLeaves); top < leaves; ++top) {
    if (!ranks.insert(std::uniform_int_distribution<uint64_t>(0, top)(random)).second) ranks.insert(top);
  }
  auto range = ranges.begin();
  for (uint64_t passed = 0; const uint64_t rank : ranks) {
    for (; rank * kChunkSize >= passed + range->length; ++range) passed += range->length;
    sample.push_back({range->offset + rank * kChunkSize - passed, kChunkSize});
  }
}

Error unlisted_change(const LeafMap& base, uint64_t offset) {
  return {ErrorKind::kIo,
          fmt::format("the 8 KiB at offset {} differ from {}, though they are not among the changes: the list is "
                      "incomplete, the map is of another image, or the data is damaged",
                      offset, base.path()),
          remedy::kCheckMap};
}

// Throws unless each leaf of the sample equals the map's. From `zeros_from` on, it must be zeros instead.
void check_sample(Image& image, const LeafMap& base, const Ranges& sample, uint64_t zeros_from) {
  const ByteView zero = zero_leaf_cv(base.algorithm());
  const Bytes cvs = image.chaining_values(base.algorithm(), sample).first;
  ByteView found = cvs;
  MapReader map = base.leaves();
  for (uint64_t offset = kChunkSize; const ByteRange range : sample) {
    map.skip((range.offset - offset) / kChunkSize);
    for (offset = range.offset; offset < range.end(); offset += kChunkSize, found = found.subspan(zero.size())) {
      const ByteView saved = map.next(1).cvs;
      if (!std::ranges::equal(saved.empty() || offset >= zeros_from ? zero : saved, found.first(zero.size())))
        throw unlisted_change(base, std::min(offset, zeros_from));
    }
  }
}

}  // namespace

Reuse plan_reuse(Image& image, const LeafMap& base, const Ranges& listed) {
  Reuse reuse{(std::max<uint64_t>(std::min(*image.size, base.size()), 1) - 1) / kChunkSize * kChunkSize};
  if (reuse.end <= kChunkSize) return reuse;
  const Ranges unlisted = whole_chunks_in(without({{kChunkSize, reuse.end - kChunkSize}}, listed));
  Ranges in_image = without(unlisted, whole_chunks_in(image.holes())), in_map, sample;
  base.leaves().read_end(&in_map);
  in_map = in_both(in_map, unlisted);

  // If the image has holes where the map has data, it may have shrunk and grown again. No list shows that. Everything
  // from the cut on is then read, and whatever is not listed there must be zeros.
  if (const Ranges gone = without(in_map, in_image); !gone.empty()) {
    reuse.emptied_from = gone[0].offset;
    const Ranges before_cut = in_both(in_image, {{0, gone[0].offset}});
    add_sample_of(without(in_image, before_cut), sample);
    reuse.end = std::max(before_cut.empty() ? 0 : before_cut.back().end(), kChunkSize + kMaxBlockSize) - kMaxBlockSize;
    in_map = in_both(in_map, {{0, reuse.end}});
    in_image = in_both(in_image, {{0, reuse.end}});
    const bool is_same_file =
        base.header().has_versions() && base.header().layers[0].version.file() == image.layers[0].version.file();
    if (in_map.empty() && !is_same_file) throw unlisted_change(base, gone[0].offset);
  } else if (!in_image.empty() && in_image.back().end() < unlisted.back().end()) {
    sample.push_back({in_image.back().end() - kChunkSize, kChunkSize});  // a cut within this leaf leaves no new hole
  }

  // The two are sampled apart, so that neither a thin disk's holes nor its stored zeros can crowd out its data.
  add_sample_of(in_map, sample);
  add_sample_of(without(in_image, in_map), sample);
  sample = merged(std::move(sample));
  check_sample(image, base, sample, reuse.emptied_from.value_or(UINT64_MAX));

  reuse.changed = without({{kChunkSize, reuse.end - kChunkSize}}, unlisted);
  reuse.reused_bytes = reuse.end - kChunkSize - total_length(reuse.changed);
  reuse.sampled_bytes = total_length(in_both(sample, {{0, reuse.end}}));
  return reuse;
}

Ranges changes_in_overlay(Image& image, const LeafMap& base, Listener& listener) {
  const auto refuse_map = [&](const std::string& why, std::string_view remedy = {}) {
    refuse(base.path() + " " + why, remedy);
  };
  std::span<const ImageLayer> backing = std::span(image.layers).subspan(1);
  if (!backing.empty() && backing[0].format == ImageFormat::kQcow2Data) backing = backing.subspan(1);
  if (backing.empty()) refuse("it has no backing file, so only a list can say what has changed", remedy::kChangeList);

  // libvirt changes the owner of each backing file whenever a guest starts, so the change time is left to the sample.
  const auto is_same_file = [](const ImageLayer& one, const ImageLayer& other) {
    return one.version.is_same_but_for_change_time(other.version);
  };
  const MapHeader& header = base.header();
  if (!header.has_versions())
    refuse_map("is of a device, a pipe or a range, so nothing shows that it is of the backing file");
  if (is_same_file(header.layers[0], backing[0]) && header.layers[0].format != backing[0].format)
    refuse_map("is not of the backing file as the guest sees it, but for another image format", remedy::kImageFormat);
  if (!std::ranges::equal(header.layers, backing, is_same_file) ||
      !std::ranges::equal(header.layers, backing, {}, &ImageLayer::format, &ImageLayer::format))
    refuse_map(
        "is not the map of its backing file, or that or a file below it has changed since; even an exact copy "
        "needs its own map, so write the map again");
  if (!header.was_settled())
    refuse_map("was begun when the backing file's times were not yet in the past; write it again");
  if (!std::ranges::equal(header.layers, backing, &Version::is_same_on_any_mount, &ImageLayer::version,
                          &ImageLayer::version)) {
    listener.on_note(base.path() +
                         ": a backing file has a new change time, but the same size and modification time, "
                         "as after a change of owner; a sample of its data decides whether the map still holds",
                     remedy::kCheckMap);
  }
  return image.overlay();
}

}  // namespace hopsum
