#include "support/text.h"

#include <bit>
#include <charconv>

#include "input/file.h"
#include "support/ascii.h"

namespace hopsum {

std::string to_hex(ByteView bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text(2 * bytes.size(), '0');
  for (size_t index = 0; index < bytes.size(); ++index) {
    text[2 * index] = kDigits[bytes[index] >> 4];
    text[2 * index + 1] = kDigits[bytes[index] & 15];
  }
  return text;
}

std::optional<Bytes> from_hex(std::string_view text) {
  if (text.size() % 2 != 0) return std::nullopt;
  Bytes bytes(text.size() / 2);
  for (const char* digits = text.data(); uint8_t& byte : bytes) {
    if (std::from_chars(digits, digits + 2, byte, 16).ptr != digits + 2) return std::nullopt;
    digits += 2;
  }
  return bytes;
}

constexpr std::string_view kBase64Digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

std::string to_base64(std::string_view bytes) {
  std::string text;
  for (size_t start = 0; start < bytes.size(); start += 3) {
    const ByteView group = bytes_of(bytes.substr(start, 3));
    uint32_t bits = 0;
    for (size_t index = 0; index < group.size(); ++index) bits |= group[index] << (16 - 8 * index);
    for (size_t index = 0; index < 4; ++index)
      text += index <= group.size() ? kBase64Digits[bits >> (18 - 6 * index) & 63] : '=';
  }
  return text;
}

std::optional<Bytes> from_base64(std::string_view text) {
  Bytes bytes;
  uint32_t bits = 0;
  for (int count = 0; const char digit : text.substr(0, text.find('='))) {
    bits = bits << 6 | (kBase64Digits.find(digit) & 63);
    count += 6;
    if (count >= 8) bytes.push_back(bits >> (count -= 8));
  }
  return to_base64(chars_of(bytes)) == text ? std::optional(std::move(bytes)) : std::nullopt;
}

std::string escape_name(std::string_view name) {
  return replace_all(name, {{"\\", "\\\\"}, {"\n", "\\n"}, {"\r", "\\r"}});
}

std::optional<std::string> unescape_name(std::string_view escaped) {
  std::string name = replace_all(escaped, {{"\\\\", "\\"}, {"\\n", "\n"}, {"\\r", "\r"}});
  if (escape_name(name) != escaped) return std::nullopt;
  return name;
}

std::string human_size(uint64_t bytes) {
  constexpr const char* kUnits[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  const int unit = bytes == 0 ? 0 : (std::bit_width(bytes) - 1) / 10;
  if (unit == 0) return std::to_string(bytes) + " B";
  // In whole numbers, since printing a double would load libm at every start.
  const uint64_t tenths = ((bytes >> (10 * unit - 10)) * 10 + 512) >> 10;
  return std::to_string(tenths / 10) + '.' + std::to_string(tenths % 10) + ' ' + kUnits[unit];
}

std::string_view without_byte_order_mark(std::string_view text) {
  // Without a mark, UTF-16 shows as a zero in every other byte, and only there.
  const auto is_zero = [&](size_t at) { return text[at] == 0; };
  const bool wide =
      text.size() >= 4 && is_zero(0) != is_zero(1) && is_zero(2) == is_zero(0) && is_zero(3) == is_zero(1);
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
