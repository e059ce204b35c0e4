#include "dedup/corpus/removed_list.h"

namespace hopsum::dedup {

RemovedList::RemovedList(OutputFile& file)
    : file_(file), encoder_(Encoder::make(compression_for_name(file.path()), file.work().descriptor())) {}

void RemovedList::add(const LinePlace& dropped, const LinePlace* kept) {
  speller_.append(dropped, unwritten_ += '{');
  if (kept != nullptr) speller_.append(*kept, unwritten_ += R"(,"kept":{)");
  unwritten_ += kept != nullptr ? "}}\n" : ",\"kept\":null}\n";
  if (unwritten_.size() >= kSliceSize) flush();
}

void RemovedList::finish() {
  flush();
  with_error_prefix(file_.path(), [&] { encoder_->finish(); });
}

void RemovedList::flush() {
  with_error_prefix(file_.path(), [&] { encoder_->write(bytes_of(unwritten_)); });
  unwritten_.clear();
}

}  // namespace hopsum::dedup
