// The functions of text.h that need Unicode's tables, and so a library.
#include <fmt/format.h>
#include <utf8proc.h>

#include "support/ascii.h"
#include "support/text.h"

namespace hopsum {

std::string printable(std::string_view text) {
  const std::string quoted = fmt::format("{:?}", text);
  return replace_all(std::string_view(quoted).substr(1, quoted.size() - 2), {{"\\\\", "\\\\"}, {"\\\"", "\""}});
}

bool is_utf8(std::string_view text) {
  for (ByteView left = bytes_of(text); !left.empty();) {
    utf8proc_int32_t code_point = 0;
    const utf8proc_ssize_t size = utf8proc_iterate(left.data(), std::ssize(left), &code_point);
    if (size < 0) return false;
    left = left.subspan(size);
  }
  return true;
}

}  // namespace hopsum
