#include "image/map_file.h"

#include <algorithm>

#include "core/leaf.h"
#include "core/sponges.h"
#include "hopsum/hasher.h"
#include "image/ranges.h"

namespace hopsum {
namespace {

constexpr uint32_t kFormatVersion = 1;
constexpr uint32_t kHeaderRecord = 1, kLeavesRecord = 2, kZerosRecord = 3, kEndRecord = 4;
constexpr uint32_t kDerivedFlag = 1;
constexpr size_t kLeavesRecordSize = size_t{128} << 10;

Error damaged_map() { return {ErrorKind::kIo, "the map is torn or damaged"}; }

ByteView checked_payload(RecordReader& records) {
  const std::optional<ByteView> payload = records.payload();
  if (!payload) throw damaged_map();
  return *payload;
}

}  // namespace

bool MapHeader::has_versions() const {
  return std::ranges::none_of(layers, [](const ImageLayer& layer) { return layer.version == Version(); });
}

bool MapHeader::was_settled() const {
  return std::ranges::all_of(layers, [&](const ImageLayer& layer) { return layer.version.was_settled_at(started_ns); });
}

Bytes chunk_cv(const Algorithm& algorithm, ByteView bytes, ByteView suffix) {
  Bytes cv(algorithm.cv_size);
  const SpongeJob job{bytes.data(),
                      suffix.data(),
                      cv.data(),
                      static_cast<uint32_t>(bytes.size()),
                      static_cast<uint32_t>(std::min(suffix.size(), kChunkSize - bytes.size())),
                      algorithm.cv_size,
                      keccak::kLeafDomain};
  run_sponges(best_cpu_kernel(), algorithm, {&job, 1});
  return cv;
}

MapWriter::MapWriter(WorkFile& map, const MapHeader& header, uint64_t kept_size)
    : path_(map.path()),
      algorithm_(header.algorithm),
      records_(with_error_prefix(path_, [&] { return RecordWriter(map.descriptor(), kept_size, kMapMagic); })) {
  if (kept_size > 0) return;
  Packer fields;
  fields.number(kFormatVersion).number<uint32_t>(algorithm_.id).raw(header.customization_digest);
  // Release 0.1.0 ignores what follows the time, so it must find no version there that it could resume from.
  const bool is_plain = !header.is_derived && header.layers[0].format == ImageFormat::kRaw;
  fields.version(is_plain ? header.layers[0].version : Version()).number(header.started_ns);
  if (!is_plain) {
    fields.number<uint32_t>(header.is_derived ? kDerivedFlag : 0);
    for (const ImageLayer& layer : header.layers) fields.number(layer.format).version(layer.version);
  }
  append(kHeaderRecord, fields.bytes);
}

void MapWriter::on_chaining_values(ByteView cvs) {
  const std::string_view zero = chars_of(zero_leaf_cv(algorithm_));
  for (size_t offset = 0; offset < cvs.size(); offset += zero.size()) {
    const ByteView cv = cvs.subspan(offset, zero.size());
    if (cv[0] == static_cast<uint8_t>(zero[0]) && chars_of(cv) == zero) {
      if (!cvs_.empty()) end_run();
      ++zero_leaves_;
    } else {
      if (zero_leaves_ > 0 || cvs_.size() == kLeavesRecordSize) end_run();
      cvs_.insert(cvs_.end(), cv.begin(), cv.end());
    }
  }
  if (records_.is_due()) end_run();  // so that a killed run loses little
}

void MapWriter::on_zero_leaves(uint64_t count) {
  if (!cvs_.empty()) end_run();
  zero_leaves_ += count;
  if (records_.is_due()) end_run();
}

void MapWriter::finish(MapEnd end) {
  end.tail_cv.resize(algorithm_.cv_size);
  end_run();
  append(kEndRecord, Packer().number(end.size).raw(end.first_cv).raw(end.tail_cv).bytes);
  flush();
}

void MapWriter::flush() {
  end_run();
  with_error_prefix(path_, [&] { records_.flush(); });
}

void MapWriter::end_run() {
  if (!cvs_.empty()) append(kLeavesRecord, cvs_);
  if (zero_leaves_ > 0) append(kZerosRecord, Packer().number(std::exchange(zero_leaves_, 0)).bytes);
  cvs_.clear();
}

void MapWriter::append(uint32_t kind, ByteView payload) {
  with_error_prefix(path_, [&] { records_.append(kind, payload); });
}

MapReader::MapReader(int descriptor, std::string path) : path_(std::move(path)), records_(descriptor) {
  with_error_prefix(path_, [&] { read_header(); });
}

void MapReader::read_header() {
  if (!records_.starts_with(kMapMagic)) throw Error(ErrorKind::kIo, "it is not a hopsum leaf map");
  if (!records_.next() || records_.kind() != kHeaderRecord) throw damaged_map();
  Unpacker fields{checked_payload(records_)};
  if (const auto version = fields.number<uint32_t>(); version != kFormatVersion) {
    throw Error(ErrorKind::kIo,
                "the map has format version " + std::to_string(version) + ", which needs a newer hopsum");
  }
  const Algorithm* algorithm = find_algorithm(static_cast<int>(fields.number<uint32_t>()));
  if (algorithm == nullptr || !algorithm->is_tree()) throw damaged_map();
  header_ = {*algorithm, copy_of(fields.raw(32)), {{fields.version()}}, fields.number<int64_t>()};
  if (!fields.bytes.empty()) {
    header_.is_derived = (fields.number<uint32_t>() & kDerivedFlag) != 0;
    header_.layers.clear();
    do {
      const auto format = fields.number<ImageFormat>();
      header_.layers.push_back({fields.version(), format});
    } while (!fields.bytes.empty());
  }
  undamaged_size_ = records_.end();
}

MapEnd MapReader::read_end(std::vector<ByteRange>* data) const {
  RecordReader records = records_;
  const size_t cv_size = header_.algorithm.cv_size;
  uint64_t leaves = 0;
  while (records.next()) {
    if (records.kind() == kEndRecord) {
      Unpacker fields{checked_payload(records)};
      MapEnd end{fields.number<uint64_t>(), copy_of(fields.raw(cv_size)), copy_of(fields.raw(cv_size))};
      if (records.end() != records.file_size() || end.size > INT64_MAX || end.whole_leaves() != leaves) break;
      return end;
    }
    const uint64_t count = records.kind() == kZerosRecord ? Unpacker{checked_payload(records)}.number<uint64_t>()
                                                          : records.size() / cv_size;
    if (data != nullptr && records.kind() == kLeavesRecord)
      extend(*data, {(leaves + 1) * kChunkSize, count * kChunkSize});
    if ((records.kind() != kZerosRecord && records.kind() != kLeavesRecord) ||
        __builtin_add_overflow(leaves, count, &leaves))
      break;
  }
  throw damaged_map();
}

bool MapReader::load_record() {
  const std::optional<ByteView> payload = records_.payload();
  const size_t cv_size = header_.algorithm.cv_size;
  if (payload && records_.kind() == kZerosRecord) run_ = {Unpacker{*payload}.number<uint64_t>(), {}};
  if (payload && records_.kind() == kLeavesRecord && payload->size() % cv_size == 0)
    run_ = {payload->size() / cv_size, *payload};
  if (run_.count > 0) undamaged_size_ = records_.end();
  return run_.count > 0;
}

LeafRun MapReader::try_next(uint64_t limit) {
  if (run_.count == 0 && !with_error_prefix(path_, [&] { return records_.next() && load_record(); })) return {};
  const uint64_t count = std::min(limit, run_.count);
  const size_t size = run_.cvs.empty() ? 0 : count * header_.algorithm.cv_size;
  run_.count -= count;
  return {count, std::exchange(run_.cvs, run_.cvs.subspan(size)).first(size)};
}

LeafRun MapReader::next(uint64_t limit) {
  const LeafRun run = try_next(limit);
  if (run.count == 0) throw damaged_map().about(path_);
  return run;
}

// Whole records of chaining values are passed over without being read.
void MapReader::skip(uint64_t leaves) {
  while (leaves > 0) {
    if (run_.count > 0) {
      leaves -= next(leaves).count;
      continue;
    }
    with_error_prefix(path_, [&] {
      if (!records_.next()) throw damaged_map();
      const uint64_t count = records_.size() / header_.algorithm.cv_size;
      if (records_.kind() == kLeavesRecord && count <= leaves) {
        leaves -= count;
      } else if (!load_record()) {
        throw damaged_map();
      }
    });
  }
}

LeafRuns MapReader::runs(uint64_t leaves) const {
  return [start = *this, leaves](const std::function<void(LeafRun)>& take) {
    MapReader reader = start;
    for (uint64_t left = leaves; left > 0;) {
      const LeafRun run = reader.next(left);
      take(run);
      left -= run.count;
    }
  };
}

}  // namespace hopsum
