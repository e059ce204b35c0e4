#pragma once

#include "input/file.h"

namespace hopsum {

// The lines of a file or pipe, exactly as they are, in bounded memory.
class LineReader {
 public:
  LineReader(std::shared_ptr<Source> file, char delimiter, size_t max_line_size)
      : file_(std::move(file)), delimiter_(delimiter), max_line_size_(max_line_size) {}

  // Without its delimiter, and valid until the next call. Throws if it is too long.
  std::optional<std::string_view> next();

  // Before the first line is read: the start of the file, or all of it if it is shorter.
  std::string_view peek(size_t size);

  uint64_t line_number() const { return line_number_; }
  bool had_delimiter() const { return start_ <= buffer_.size(); }

 private:
  void read_more(size_t size);

  std::shared_ptr<Source> file_;
  char delimiter_;
  size_t max_line_size_, start_ = 0;
  std::string buffer_;
  uint64_t line_number_ = 0;
  bool ended_ = false;
};

// "-" is standard input.
std::shared_ptr<File> open_input(const std::string& path, Caching caching = Caching::kAuto);

}  // namespace hopsum
