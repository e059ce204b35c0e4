#include "support/line_reader.h"

#include "support/text.h"

namespace hopsum {

std::optional<std::string_view> LineReader::next() {
  constexpr size_t kReadSize = size_t{64} << 10;
  size_t end = buffer_.find(delimiter_, start_);
  while (end == std::string::npos && !ended_) {
    buffer_.erase(0, std::exchange(start_, 0));
    const size_t kept = buffer_.size();
    if (kept > max_line_size_) {
      throw Error(ErrorKind::kLimit,
                  "line " + std::to_string(line_number_ + 1) + " is over the limit of " + human_size(max_line_size_));
    }
    read_more(kReadSize);
    end = buffer_.find(delimiter_, kept);
  }
  if (start_ >= buffer_.size()) return std::nullopt;
  end = std::min(end, buffer_.size());
  ++line_number_;
  const std::string_view line = std::string_view(buffer_).substr(start_, end - start_);
  start_ = end + 1;
  return line;
}

std::string_view LineReader::peek(size_t size) {
  read_more(size);
  return buffer_;
}

void LineReader::read_more(size_t size) {
  const size_t kept = buffer_.size();
  buffer_.resize(kept + size);
  const size_t count = file_->read_next({reinterpret_cast<uint8_t*>(&buffer_[kept]), size}, nullptr);
  buffer_.resize(kept + count);
  ended_ = count < size;
  if (ended_) file_->check_unchanged();
}

std::shared_ptr<File> open_input(const std::string& path, Caching caching) {
  return path == "-" ? File::standard_input(caching) : File::open(path, NameOrigin::kGiven, caching);
}

}  // namespace hopsum
