#include "shard_notes.h"

#include <fcntl.h>

#include <fstream>

#include "dedup/corpus/spool.h"
#include "support/records.h"

namespace hopsum::python {
namespace {

void for_each_array(auto& counts, auto& pieces, const auto& visit) {
  visit(counts);
  visit(pieces.line_numbers);
  visit(pieces.lengths);
  visit(pieces.bad_rows);
  visit(pieces.digests);
  visit(pieces.sketches);
  visit(pieces.texts);
}

class WorkFileReader {
 public:
  explicit WorkFileReader(const std::string& path) : path_(path), file_(path, std::ios::binary | std::ios::ate) {
    if (!file_) throw system_error(errno, path);
    left_ = file_.tellg();
    file_.seekg(0);
  }

  uint64_t left() const { return left_; }

  template <class Array>
  void read(uint64_t size, Array& into) {
    if (size > left_ || size % sizeof into[0] != 0) throw Error(ErrorKind::kIo, path_ + ": the work file is damaged");
    into.resize(size / sizeof into[0]);
    if (!file_.read(reinterpret_cast<char*>(into.data()), static_cast<std::streamsize>(size)))
      throw system_error(errno, path_);
    left_ -= size;
  }

 private:
  const std::string& path_;
  std::ifstream file_;
  uint64_t left_ = 0;
};

}  // namespace

Descriptor create_work_file(const std::string& path) {
  return Descriptor(check_system(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600), path.c_str()));
}

void append_notes(int descriptor, const dedup::Pieces& pieces) {
  const std::vector<uint64_t> counts{pieces.keyless_records, pieces.fields_met};
  Packer packed;
  for_each_array(counts, pieces, [&]<class Array>(const Array& array) {
    packed.sized(dedup::bytes_of_items<typename Array::value_type>(array));
  });
  write_all(descriptor, packed.bytes);
}

void replay_notes(const std::string& path, const std::function<void(const dedup::Pieces&)>& take) {
  dedup::Pieces pieces{dedup::Cut::kRecords};
  std::vector<uint64_t> size, counts;
  for (WorkFileReader file(path); file.left() > 0;) {
    for_each_array(counts, pieces, [&](auto& array) {
      file.read(sizeof size[0], size);
      file.read(size[0], array);
    });
    pieces.keyless_records = counts.at(0);
    pieces.fields_met = counts.at(1);
    take(pieces);
  }
}

std::vector<uint64_t> read_line_list(const std::string& path) {
  WorkFileReader file(path);
  std::vector<uint64_t> lines;
  file.read(file.left(), lines);
  return lines;
}

void LineListWriter::add(uint64_t line) {
  unwritten_.push_back(line);
  if (unwritten_.size() * sizeof line >= kSliceSize) flush();
}

void LineListWriter::flush() {
  with_error_prefix(path_, [&] { write_all(file_.get(), dedup::bytes_of_items<uint64_t>(unwritten_)); });
  unwritten_.clear();
}

}  // namespace hopsum::python
