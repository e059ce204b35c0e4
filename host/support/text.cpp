#include "support/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <utf8_validity.h>

#include <bit>
#include <cmath>

#include "input/file.h"

namespace hopsum {

std::string to_hex(ByteView bytes) { return absl::BytesToHexString(chars_of(bytes)); }

std::optional<Bytes> from_hex(std::string_view text) {
  std::string bytes;
  if (!absl::HexStringToBytes(text, &bytes)) return std::nullopt;
  return copy_of(bytes_of(bytes));
}

std::string escape_name(std::string_view name) {
  return absl::StrReplaceAll(name, {{"\\", "\\\\"}, {"\n", "\\n"}, {"\r", "\\r"}});
}

std::optional<std::string> unescape_name(std::string_view escaped) {
  std::string name = absl::StrReplaceAll(escaped, {{"\\\\", "\\"}, {"\\n", "\n"}, {"\\r", "\r"}});
  if (escape_name(name) != escaped) return std::nullopt;
  return name;
}

std::string printable(std::string_view text) {
  const std::string quoted = fmt::format("{:?}", text);
  return absl::StrReplaceAll(std::string_view(quoted).substr(1, quoted.size() - 2), {{"\\\\", "\\\\"}, {"\\\"", "\""}});
}

bool is_utf8(std::string_view text) { return utf8_range::IsStructurallyValid(text); }

std::string human_size(uint64_t bytes) {
  constexpr const char* kUnits[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  const int unit = bytes == 0 ? 0 : (std::bit_width(bytes) - 1) / 10;
  return fmt::format("{:.{}f} {}", std::ldexp(static_cast<double>(bytes), -10 * unit), unit == 0 ? 0 : 1, kUnits[unit]);
}

std::string_view without_byte_order_mark(std::string_view text) {
  const bool wide = text.size() >= 4 && ((text[0] == 0 && text[2] == 0) || (text[1] == 0 && text[3] == 0));
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF") || wide) {
    throw Error(ErrorKind::kInvalidArgument,
                "it is UTF-16, as PowerShell writes; save it as UTF-8, or convert it with iconv -f UTF-16 -t UTF-8");
  }
  return text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text;
}

std::string read_text_file(const std::string& path) {
  return with_error_prefix(path, [&] {
    return std::string(without_byte_order_mark(chars_of(read_whole(*File::open(path), size_t{1} << 20))));
  });
}

}  // namespace hopsum
