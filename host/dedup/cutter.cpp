#include "dedup/cutter.h"

#include "engine/io_tasks.h"
#include "support/records.h"

namespace hopsum::dedup {
namespace {

constexpr size_t kFilesAtOnce = 4096;

// Both ends, since many formats differ in a header or in a trailer.
uint64_t checksum_of_ends(const ScannedFile& scanned, Storage& storage) {
  std::array<uint8_t, 2 * kEndSize> ends{};
  const size_t size = std::min<uint64_t>(scanned.version.size(), kEndSize);
  const std::shared_ptr<Source> file = open_scanned(scanned, storage);
  file->read(0, std::span(ends).first(size));
  file->read(scanned.version.size() - size, std::span(ends).last(size));
  file->check_unchanged();
  return std::hash<std::string_view>()(chars_of(ends));
}

void cut_ends(std::span<const ScannedFile> files, PieceSink& sink, Storage& storage) {
  const auto tasks = std::make_shared<IoTasks>(storage.engine());
  for (size_t first = 0; first < files.size(); first += kFilesAtOnce) {
    std::vector<std::pair<uint64_t, std::optional<Error>>> found(std::min(kFilesAtOnce, files.size() - first));
    tasks->for_each(found.size(), [&](size_t index) {
      try {
        found[index].first = checksum_of_ends(files[first + index], storage);
      } catch (const Error& error) {
        found[index].second = error;
      }
      return 2 * kEndSize;
    });
    storage.engine().check_not_cancelled();
    for (size_t index = first; const auto& [checksum, error] : found) {
      if (!error) sink.on_pieces(index, {Cut::kEnds, {files[index].version.size()}, Packer().number(checksum).bytes});
      sink.on_end(index++, error);
    }
  }
}

}  // namespace

void LocalCutter::cut(std::span<const ScannedFile> files, const CutOptions& options, PieceSink& sink) {
  const Cut first = options.cuts.at(0);
  if (first == Cut::kEnds) return cut_ends(files, sink, storage_);
  if (first == Cut::kBlocks || first == Cut::kChunks) return cut_blocks_and_chunks(files, options, sink, storage_);
  cut_lines(files, options, sink, storage_);
}

}  // namespace hopsum::dedup
