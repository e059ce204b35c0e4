// The text files that describe a bag.
#pragma once

#include "input/file.h"

namespace hopsum {

// Gives a file's lines in UTF-8, in bounded memory. They may end in LF, CR or CRLF. Errors name the file.
class TagFile {
 public:
  TagFile(std::string path, const std::string& encoding);

  // The next line that is not blank, without its end. It is valid until the next call.
  std::optional<std::string_view> next();

  const std::string& path() const { return path_; }
  uint64_t line_number() const { return line_number_; }
  bool has_byte_order_mark() const { return has_byte_order_mark_; }

 private:
  void read_more();
  void decode();

  std::string path_, encoding_;
  std::shared_ptr<File> file_;
  std::shared_ptr<void> converter_;  // null for UTF-8
  std::string undecoded_, text_;
  size_t start_ = 0;
  uint64_t line_number_ = 0;
  bool ended_ = false, follows_return_ = false, has_byte_order_mark_ = false;
};

}  // namespace hopsum
