#include "urls/reply.h"

#include <aws/http/http.h>
#include <aws/http/status_code.h>

#include <algorithm>

#include "input/file.h"
#include "support/ascii.h"

namespace hopsum::urls {

std::string Head::header(std::string_view lower_case_name) const {
  std::string joined;
  for (const auto& [name, value] : headers) {
    if (name == lower_case_name && value != joined) (joined += joined.empty() ? "" : ", ") += value;
  }
  return joined;
}

std::string Head::strong_entity_tag() const {
  const std::string tag = header("etag");
  return tag.starts_with("W/") || tag.starts_with("w/") || tag == "\"\"" ? "" : tag;
}

std::optional<uint64_t> Head::length() const {
  const std::string text = header("content-length");
  if (is_chunked() || text.empty()) return std::nullopt;
  const uint64_t length = parse_unsigned(text).value_or(UINT64_MAX);
  if (length > INT64_MAX) throw bad_reply("its Content-Length is no size");
  return length;
}

ContentRange Head::range() const {
  const std::string text = to_lower(header("content-range"));
  const std::vector<std::string_view> words = split_words(text, " -/");
  if (words.size() == 4 && words[0] == "bytes") {
    const std::optional<uint64_t> first = parse_unsigned(words[1]), last = parse_unsigned(words[2]);
    const std::optional<uint64_t> total = parse_unsigned(words[3]);
    const uint64_t limit = words[3] == "*" ? INT64_MAX : total.value_or(0);
    if (first && last && *first <= *last && *last < limit && limit <= INT64_MAX) {
      if (const std::optional<uint64_t> size = length(); size && *size != *last + 1 - *first)
        throw bad_reply("its Content-Length does not fit its Content-Range");
      return {*first, *last + 1, total};
    }
  }
  throw bad_reply("its Content-Range is missing or malformed");
}

bool Head::is_redirect() const {
  return status >= 301 && status <= 308 && (status <= 303 || status >= 307) && !header("location").empty();
}

bool Head::may_pass() const {
  return status == 408 || status == 429 || (status >= 500 && status != 501 && status != 505) ||
         code == "RequestTimeout";
}

Error error_of(const Head& head) {
  if (head.status == 412) return file_changed();
  if (head.code == "InvalidObjectState")
    return {ErrorKind::kIo, "it is archived, and cannot be read until it is restored"};
  const std::string message = "the server answers " + std::to_string(head.status) + " (" +
                              (head.code.empty() ? aws_http_status_text(head.status) : head.code) + ")";
  // With the wrong bucket or endpoint, no file is known to be missing.
  if ((head.status == 404 || head.status == 410) && head.code != "NoSuchBucket") return {ErrorKind::kNotFound, message};
  return {head.status == 401 || head.status == 403 ? ErrorKind::kPermissionDenied : ErrorKind::kIo, message};
}

}  // namespace hopsum::urls
