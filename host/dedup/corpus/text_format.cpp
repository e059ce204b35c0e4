#include "dedup/corpus/text_format.h"

#include <algorithm>
#include <utility>

#include "dedup/corpus/compression.h"
#include "dedup/digest_set.h"
#include "hopsum/error.h"
#include "support/ascii.h"
#include "support/text.h"

namespace hopsum::dedup {
namespace {

using namespace std::string_view_literals;

struct PackedFormat {
  const char* name;
  std::string_view suffix, magic;  // either may be empty
};

constexpr PackedFormat kPackedFormats[] = {
    {"xz", ".xz", "\3757zXZ\0"sv},
    {"bzip2", ".bz2", ""},
    {"LZMA", ".lzma", "]\0\0"sv},
    {"lzip", ".lz", "LZIP\1"},
    {"LZ4", ".lz4", "\x04\x22\x4D\x18"},
    {"LZ4", "", "\x02\x21\x4C\x18"},
    {"LZO", ".lzo", "\x89LZO"},
    {"LZO", ".lzo_deflate", ""},
    {"Snappy", ".snappy", "\x82SNAPPY"},
    {"Snappy", ".sz", "\xFF\6\0\0sNaPpY"sv},
    {"Brotli", ".br", ""},
    {"deflate", ".deflate", "x\x9C"},
    {"deflate", ".zz", "x\1"},
    {"deflate", ".zlib", ""},
    {"the output of pack", "", "\x1F\x1E"},
    {"the output of compress -H", "", "\x1F\xA0"},
    {"zip", ".zip", ""},
    {"7z", ".7z", "7z\xBC\xAF\x27\x1C"},
    {"Arrow", "", "ARROW1\0"sv},
    {"Avro", "", "Obj\1"},
    {"UTF-32", "", "\0\0\xFE\xFF"sv},
    {"UTF-32", "", "\xFF\xFE\0\0"sv},
};

// Whether its newlines are units of `width` bytes, which tells UTF-16 and UTF-32 in any script. Text has no zero unit.
bool has_wide_newlines(std::string_view start, size_t width) {
  size_t wide = 0;
  for (size_t at = 0; at + width <= start.size(); at += width) {
    const std::string_view unit = start.substr(at, width);
    const size_t zeros = std::ranges::count(unit, '\0');
    if (zeros == width) return false;
    wide += zeros == width - 1 && (unit.front() == '\n' || unit.back() == '\n') ? 1 : 0;
  }
  return wide >= 3 || (wide > 0 && std::cmp_greater_equal(2 * wide, std::ranges::count(start, '\n')));
}

const char* packed_format_of(std::string_view start) {
  for (const PackedFormat& format : kPackedFormats) {
    if (!format.magic.empty() && start.starts_with(format.magic)) return format.name;
  }
  if (start.size() >= 10 && start.starts_with("BZh") && start.substr(4, 6) == "1AY&SY") return "bzip2";
  if (start.size() > 262 && start.substr(257, 5) == "ustar" && start[99] == 0) return "tar";
  if ((start.starts_with("x\xDA") || start.starts_with("x^")) && looks_binary(start)) return "deflate";
  if (compression_of(start) != Compression::kNone) return "compressed twice";
  return has_wide_newlines(start, 4) ? "UTF-32" : nullptr;
}

}  // namespace

const char* packed_format_named_by(std::string_view path) {
  const std::string name = to_lower(path);
  for (const PackedFormat& format : kPackedFormats) {
    if (!format.suffix.empty() && name.ends_with(format.suffix)) return format.name;
  }
  return nullptr;
}

void require_plain_text(std::string_view path, std::string_view start) {
  const auto refuse_as = [](const std::string& format) {
    refuse(format + ", and only text, plain or in gzip or zstd, has lines");
  };
  if (start.starts_with("PAR1\x15")) refuse("it is Parquet; use hopsum.deduplicate, in the Python package");
  if (start.starts_with("version https://git-lfs.github.com/spec/") && start.find("\noid ") != std::string_view::npos)
    refuse("it is a Git LFS pointer, and not the data; run git lfs pull");
  if (starts_as_digest_set(start)) {
    refuse(
        "it is a set of digests; to compare against it, keep it uncompressed and outside the folders that are read, "
        "and give its own path as the other data");
  }
  if (const char* format = packed_format_of(start)) refuse_as("it is " + std::string(format));
  // Several of these have no magic, and store short text almost as it is.
  if (const char* format = packed_format_named_by(path)) refuse_as("by its name it is " + std::string(format));
  without_byte_order_mark(has_wide_newlines(start, 2) ? "\xFF\xFE" : start);
}

// About one in ten random bytes is such a character. The bell, white space and the escape occur in logs too.
bool looks_binary(std::string_view start) {
  const auto is_control = [](uint8_t byte) { return byte < ' ' && (byte < '\a' || byte > '\r') && byte != 0x1B; };
  return start.find('\0') != std::string_view::npos &&
         std::cmp_greater(32 * std::ranges::count_if(start, is_control), start.size());
}

}  // namespace hopsum::dedup
