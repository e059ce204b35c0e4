#include "dedup/corpus/line_blocks.h"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "dedup/corpus/json_record.h"
#include "dedup/corpus/text_format.h"
#include "support/text.h"

namespace hopsum::dedup {
namespace {

constexpr size_t kBlockSize = size_t{256} << 10, kBlockLines = 8192, kLongLineSize = size_t{8} << 20;

// Several times what its buffers and its usual zstd windows take.
constexpr uint64_t kMemoryPerFile = uint64_t{32} << 20;

MutableBytes part_of(std::string& text, size_t offset, size_t size) {
  return {reinterpret_cast<uint8_t*>(&text[offset]), size};
}

}  // namespace

LineBlocks::LineBlocks(const ScannedFile& scanned, const CutOptions& options, Storage& storage,
                       std::mutex& long_line_turn)
    : decoder_(open_scanned(scanned, storage), options.memory, storage.engine()),
      long_line_turn_(long_line_turn),
      max_line_size_(options.max_line_size),
      rest_(kPageSize, '\0') {
  rest_.resize(decoder_.read(part_of(rest_, 0, kPageSize)));
  require_plain_text(scanned.path, rest_);
  if (compression() == Compression::kNone && compression_for_name(scanned.path) != Compression::kNone) {
    throw Error(ErrorKind::kIo, rest_.size() < 4 ? "its compressed stream is cut short"
                                                 : "it is damaged or misnamed: it does not start as gzip or zstd does");
  }
  if (scanned.is_other_data && looks_binary(rest_)) refuse("it is not text; if it is a set of digests, it is damaged");
  if (options.cuts[0] == Cut::kLines) csv_checks_ = {{scanned.path, false}, {scanned.path, true}};
  if (options.cuts[0] != Cut::kRecords) return;
  rest_ = std::string(without_byte_order_mark(rest_));
  starts_as_array_ = absl::StripLeadingAsciiWhitespace(rest_).starts_with('[');
}

size_t LineBlocks::most_at_once(const CutOptions& options, const Engine& engine) {
  return std::clamp<size_t>(options.memory / kMemoryPerFile, 1, std::min(engine.options().threads, 256U));
}

bool LineBlocks::next(LineBlock& block) {
  std::string& room = block.room;
  const auto make_room = [&](size_t size) { room.resize(std::max(room.size(), size + 1 + RecordKeys::kPadding)); };
  if (room.size() > 8 * kBlockSize) std::string().swap(room);
  size_t size = rest_.size(), searched = 0;
  make_room(size);
  std::ranges::copy(rest_, room.begin());
  block.starts.assign(1, 0);
  block.first_number = next_number_;
  do {
    if (!has_ended_ && (size < kBlockSize || searched > 0)) {
      const size_t wanted = kBlockSize - size % kBlockSize;
      if (size >= kLongLineSize && !block.long_line_turn) {
        block.long_line_turn = std::unique_lock(long_line_turn_);
        // Untouched pages cost nothing, whereas malloc keeps the smaller buffers that growing would leave behind.
        room.reserve(max_line_size_ + 2 * kBlockSize);
      }
      make_room(size + wanted);
      const size_t count = decoder_.read(part_of(room, size, wanted));
      size += count;
      has_ended_ = count < wanted;
      if (has_ended_ && size > 0 && room[size - 1] != '\n') room[size++] = '\n';
    }
    const std::string_view text(room.data(), size);
    for (size_t end = 0; block.count() < kBlockLines && (end = text.find('\n', searched)) < size; searched = end + 1)
      block.starts.push_back(end + 1);
    searched = size;
    // Only the first can be longer than a block.
    if ((block.count() == 0 ? size : block.line(0).size()) > max_line_size_) {
      throw Error(ErrorKind::kLimit,
                  "line " + std::to_string(next_number_) + " is over the limit of " + human_size(max_line_size_));
    }
  } while (block.count() == 0 && !has_ended_);
  rest_.assign(room, block.starts.back(), size - block.starts.back());
  for (CsvCheck& check : csv_checks_) {
    for (size_t index = 0; check.is_active() && index < block.count(); ++index)
      check.take(block.line(index), next_number_ + index);
  }
  next_number_ += block.count();
  return block.count() > 0;
}

}  // namespace hopsum::dedup
