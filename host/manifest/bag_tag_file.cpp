#include "bag_tag_file.h"

#include <fmt/format.h>

#include <algorithm>

#include "support/ascii.h"
#include "support/text.h"

// The C library's own. Where GNU libiconv is installed, <iconv.h> renames them, and each start would load that library.
extern "C" {
void* iconv_open(const char* to, const char* from);
size_t iconv(void* converter, char** input, size_t* input_left, char** output, size_t* output_left);
int iconv_close(void* converter);
}

namespace hopsum {
namespace {

constexpr size_t kTagReadSize = size_t{64} << 10, kMaxTagLineSize = size_t{4} << 20;

std::shared_ptr<void> converter_from(const std::string& encoding) {
  if (to_lower(encoding) == "utf-8") return nullptr;
  // To iconv, an empty name means the locale's encoding, and a slash starts options such as skipping bad bytes.
  if (!encoding.empty() && encoding.find('/') == std::string::npos) {
    void* const converter = iconv_open("UTF-8", encoding.c_str());
    if (reinterpret_cast<intptr_t>(converter) != -1) return {converter, iconv_close};
  }
  refuse(fmt::format("bagit.txt gives its encoding as \"{:.40}\", which this system does not know", encoding));
}

}  // namespace

TagFile::TagFile(std::string path, const std::string& encoding) : path_(std::move(path)), encoding_(encoding) {
  with_error_prefix(path_, [&] {
    converter_ = converter_from(encoding);
    file_ = File::open(path_, NameOrigin::kFoundLink);
    read_more();
    start_ = text_.size() - without_byte_order_mark(text_).size();
    has_byte_order_mark_ = start_ > 0;
  });
}

std::optional<std::string_view> TagFile::next() {
  while (start_ < text_.size() || !ended_) {
    const std::string_view rest = std::string_view(text_).substr(start_);
    const size_t size =
        std::ranges::find_if(rest, [](char each) { return each == '\n' || each == '\r'; }) - rest.begin();
    if (size == rest.size() && !ended_) {
      with_error_prefix(path_, [&] { read_more(); });
      continue;
    }
    start_ = std::min(start_ + size + 1, text_.size());
    if (!follows_return_ || rest[0] != '\n') ++line_number_;
    follows_return_ = size < rest.size() && rest[size] == '\r';
    const std::string_view line = rest.substr(0, size);
    if (!is_utf8(line)) refuse(fmt::format("{}: line {} is not in UTF-8, as it must be", path_, line_number_));
    if (!trim_start(line).empty()) return line;
  }
  return std::nullopt;
}

void TagFile::read_more() {
  text_.erase(0, std::exchange(start_, 0));
  if (text_.size() > kMaxTagLineSize) {
    throw Error(ErrorKind::kLimit,
                fmt::format("line {} is over the limit of {}", line_number_ + 1, human_size(kMaxTagLineSize)));
  }
  std::string& into = converter_ ? undecoded_ : text_;
  const size_t kept = into.size();
  into.resize(kept + kTagReadSize);
  const size_t count = file_->read_next({reinterpret_cast<uint8_t*>(&into[kept]), kTagReadSize});
  into.resize(kept + count);
  ended_ = count < kTagReadSize;
  if (ended_) file_->check_unchanged();
  if (converter_) decode();
}

void TagFile::decode() {
  constexpr size_t kMaxGrowth = 4;
  const size_t kept = text_.size();
  size_t input_left = undecoded_.size(), output_left = kMaxGrowth * input_left;
  text_.resize(kept + output_left);
  char *input = undecoded_.data(), *output = text_.data() + kept;
  const bool has_failed = iconv(converter_.get(), &input, &input_left, &output, &output_left) == SIZE_MAX;
  // EINVAL means that the input stops inside a character, which the next read completes.
  if (has_failed && (errno != EINVAL || ended_))
    refuse(fmt::format("it is not in {}, the encoding that bagit.txt gives", encoding_));
  text_.resize(text_.size() - output_left);
  undecoded_.erase(0, undecoded_.size() - input_left);
}

}  // namespace hopsum
