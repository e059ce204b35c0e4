// The work files through which a corpus's job and its tasks talk. They last for one run.
#pragma once

#include "dedup/cutter.h"

namespace hopsum::python {

// Private to its owner. It must not exist.
Descriptor create_work_file(const std::string& path);

// A shard's notes are its Pieces. Each is seven arrays, each after its size in bytes (8): the counts, the line numbers,
// the lengths, the bad rows, the digests, the sketches and the texts. _corpus/parquet/row_notes.py writes them too.
void append_notes(int descriptor, const dedup::Pieces& pieces);
void replay_notes(const std::string& path, const std::function<void(const dedup::Pieces&)>& take);

// A list of lines is their numbers, in order, at 8 bytes each.
std::vector<uint64_t> read_line_list(const std::string& path);

class LineListWriter {
 public:
  explicit LineListWriter(std::string path) : path_(std::move(path)), file_(create_work_file(path_)) {}

  void add(uint64_t line);
  void flush();

 private:
  std::string path_;
  Descriptor file_;
  std::vector<uint64_t> unwritten_;
};

}  // namespace hopsum::python
