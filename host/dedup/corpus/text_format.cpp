#include "dedup/corpus/text_format.h"

#include "dedup/corpus/compression.h"
#include "dedup/digest_set.h"
#include "hopsum/error.h"
#include "support/text.h"

namespace hopsum::dedup {

void require_plain_text(std::string_view start) {
  using namespace std::string_view_literals;
  constexpr std::pair<std::string_view, const char*> kMagics[] = {{"\xFD"
                                                                   "7zXZ\0"sv,
                                                                   "xz"},
                                                                  {"\x04\x22\x4D\x18", "LZ4"},
                                                                  {"PK\x03\x04", "zip"},
                                                                  {"7z\xBC\xAF\x27\x1C", "7z"},
                                                                  {kDigestSetMagic, "a set of digests"},
                                                                  {"ARROW1\0"sv, "Arrow"},
                                                                  {"\0\0\xFE\xFF"sv, "UTF-32"},
                                                                  {"\xFF\xFE\0\0"sv, "UTF-32"}};
  const char* format = nullptr;
  for (const auto& [magic, name] : kMagics) {
    if (start.starts_with(magic)) format = name;
  }
  if (start.size() >= 10 && start.starts_with("BZh") && start.substr(4, 6) == "1AY&SY") format = "bzip2";
  if (start.size() > 262 && start.substr(257, 5) == "ustar" && start[99] == 0) format = "tar";
  if (compression_of(start) != Compression::kNone) format = "compressed twice";
  if (start.starts_with("PAR1\x15"))
    throw Error(ErrorKind::kInvalidArgument, "it is Parquet; use hopsum.deduplicate, in the Python package");
  if (format != nullptr)
    throw Error(ErrorKind::kInvalidArgument,
                std::string("it is ") + format + ", and only text, plain or in gzip or zstd, has lines");
  // With no mark, and in any script: each newline is one half of a 16-bit unit.
  size_t newlines = 0, wide_newlines = 0;
  for (size_t at = 0; (at = start.find('\n', at)) < start.size(); ++at, ++newlines)
    wide_newlines += (at ^ 1) < start.size() && start[at ^ 1] == 0 ? 1 : 0;
  const bool is_wide = wide_newlines > 0 && (2 * wide_newlines >= newlines || wide_newlines >= 3);
  without_byte_order_mark(is_wide ? "\xFF\xFE" : start);
}

}  // namespace hopsum::dedup
