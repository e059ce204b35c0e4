// Between bytes and what people read and type.
#pragma once

#include <optional>
#include <string>

#include "hopsum/bytes.h"

namespace hopsum {

std::string to_hex(ByteView bytes);

// In either case. Nothing if `text` is not an even number of hex digits.
std::optional<Bytes> from_hex(std::string_view text);

std::string to_base64(std::string_view bytes);
std::optional<Bytes> from_base64(std::string_view text);  // only as `to_base64` writes it

// As coreutils writes names in a manifest: a backslash, a newline and a carriage return are escaped.
std::string escape_name(std::string_view name);
std::optional<std::string> unescape_name(std::string_view escaped);

// For a terminal or a log: control characters and invalid UTF-8 are escaped, so that the text stays text.
std::string printable(std::string_view text);

bool is_utf8(std::string_view text);

// "1.5 GiB".
std::string human_size(uint64_t bytes);

// `text` without its UTF-8 byte order mark. Throws if it starts as UTF-16 does.
std::string_view without_byte_order_mark(std::string_view text);

// All of a small text file, such as a token or a config file. Errors name it.
std::string read_text_file(const std::string& path);

}  // namespace hopsum
