#include "support/url.h"

#include <algorithm>
#include <filesystem>
#include <ranges>

#include "hopsum/error.h"
#include "support/ascii.h"
#include "support/text.h"

namespace hopsum {
namespace {

// What may stand unescaped in a path or a query.
constexpr std::string_view kUrlPunctuation = "%/:@!$&'()*+,;=?[]";

// These choose what is served. Any other parameter may be a signature or a token.
constexpr std::string_view kHarmlessParameters[] = {"dl",     "download", "export", "file",    "filename",
                                                    "format", "inline",   "name",   "path",    "raw",
                                                    "ref",    "revision", "v",      "version", "versionid"};

bool is_unreserved(char letter) {
  return (letter >= '0' && letter <= '9') || ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z') ||
         std::string_view("-._~").find(letter) != std::string_view::npos;
}

// Takes `text` up to the first of `marks`, which stays.
std::string_view take_until(std::string_view& text, std::string_view marks) {
  const std::string_view taken = text.substr(0, text.find_first_of(marks));
  text.remove_prefix(taken.size());
  return taken;
}

uint16_t own_port_of(std::string_view scheme) { return scheme == "https" ? 443 : scheme == "http" ? 80 : 0; }

// As RFC 3986 has it, in section 5.2.4. An escaped dot counts as a dot.
std::string without_dot_segments(std::string_view path) {
  std::string plain;
  while (take_prefix(path, "/")) {
    const std::string_view segment = take_until(path, "/");
    const std::string meant = percent_decoded(segment);
    if (meant == ".." && !plain.empty()) plain.erase(plain.rfind('/'));
    if (meant != "." && meant != "..") {
      (plain += '/') += segment;
    } else if (path.empty()) {
      plain += '/';
    }
  }
  return plain.empty() ? "/" : plain;
}

void parse_authority(std::string_view authority, Url& url) {
  if (const size_t at = authority.rfind('@'); at != std::string_view::npos) {
    url.user = authority.substr(0, at);
    authority.remove_prefix(at + 1);
  }
  const bool is_ipv6 = authority.starts_with('[');
  url.host = to_lower(take_until(authority, is_ipv6 ? "]" : ":"));
  const bool is_host = is_ipv6 ? url.host.size() > 2 && take_prefix(authority, "]") &&
                                     url.host.find_first_not_of("0123456789abcdef:.", 1) == std::string::npos
                               : !url.host.empty() && std::ranges::all_of(url.host, is_unreserved);
  if (!is_host) refuse("its host is no name in ASCII and no address");
  if (is_ipv6) url.host += ']';
  url.port = own_port_of(url.scheme);
  if (authority.empty() || authority == ":") return;
  const uint64_t port = take_prefix(authority, ":") ? parse_unsigned(authority).value_or(0) : 0;
  if (port == 0 || port > UINT16_MAX) refuse("its port is not from 1 to 65535");
  url.port = port;
}

// Whether this, which follows a scheme, starts with a password that a slash or the like has cut short.
bool has_unescaped_password(std::string_view text) {
  std::string_view host = take_until(text, "/?#");
  host.remove_prefix(host.rfind('@') + 1);
  take_until(host, ":[");
  return take_prefix(host, ":") && !parse_unsigned(host) && text.find('@') != std::string_view::npos;
}

bool is_harmless_query(std::string_view query) {
  return std::ranges::all_of(split_words(query, "&;?"), [](std::string_view parameter) {
    return std::ranges::count(kHarmlessParameters, to_lower(take_until(parameter, "="))) > 0;
  });
}

}  // namespace

bool is_url(std::string_view name) {
  const size_t end = name.substr(0, 8).find("://");
  if (end == std::string_view::npos) return false;
  const std::string scheme = to_lower(name.substr(0, end));
  return scheme == "s3" || own_port_of(scheme) != 0;
}

Url Url::parse(std::string_view text) {
  if (!is_url(text)) refuse("it does not start with s3://, http:// or https://");
  Url url{to_lower(take_until(text, ":"))};
  text.remove_prefix(3);
  if (url.is_in_bucket()) {
    url.host = take_until(text, "/");
    if (url.host.empty() || url.host.starts_with('.') || !std::ranges::all_of(url.host, is_unreserved))
      refuse("a bucket's name has only letters, digits, dots, hyphens and underscores");
    if (!text.empty()) url.path = text;
    return url;
  }
  if (has_unescaped_password(text)) refuse("in a password, /, ? and # must be written as %2F, %3F and %23");
  parse_authority(take_until(text, "/?#"), url);
  url.path = without_dot_segments(percent_encoded(take_until(text, "?#"), kUrlPunctuation));
  if (take_prefix(text, "?")) url.query = percent_encoded(take_until(text, "#"), kUrlPunctuation);
  return url;
}

std::string Url::authority() const { return port == own_port_of(scheme) ? host : host + ':' + std::to_string(port); }

std::string percent_encoded(std::string_view text, std::string_view kept) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string encoded;
  for (const char letter : text) {
    const auto byte = static_cast<uint8_t>(letter);
    if (is_unreserved(letter) || kept.find(letter) != std::string_view::npos) {
      encoded += letter;
    } else {
      encoded += {'%', kDigits[byte >> 4], kDigits[byte & 15]};
    }
  }
  return encoded;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded(take_until(text, "%"));
  while (take_prefix(text, "%")) {
    const std::optional<Bytes> byte = text.size() >= 2 ? from_hex(text.substr(0, 2)) : std::nullopt;
    decoded += byte ? static_cast<char>(byte->front()) : '%';
    text.remove_prefix(byte ? 2 : 0);
    decoded += take_until(text, "%");
  }
  return decoded;
}

std::string without_secrets(std::string_view name) {
  if (!is_url(name)) return std::string(name);
  const bool is_in_bucket = name[1] == '3';
  std::string shown(name.substr(0, name.find(':') + 3));
  name.remove_prefix(shown.size());
  if (has_unescaped_password(name)) return shown + "...";
  const std::string_view authority = take_until(name, is_in_bucket ? "/" : "/?#");
  shown += authority.substr(authority.rfind('@') + 1);
  shown += take_until(name, is_in_bucket ? "" : "?#");
  if (const std::string_view query = take_until(name, "#"); is_harmless_query(query)) shown += query;
  return shown;
}

std::string without_secrets_in(std::string_view message) {
  std::string shown;
  while (!message.empty()) {
    if (!is_url(message)) {
      shown += message.front();
      message.remove_prefix(1);
      continue;
    }
    std::string_view name = take_until(message, " ");
    const std::string_view colon = name.ends_with(':') ? ":" : "";
    name.remove_suffix(colon.size());
    (shown += name.find_first_of("?@") != std::string_view::npos ? without_secrets(name) : name) += colon;
  }
  return shown;
}

void require_local(const std::string& path) {
  if (is_url(path)) refuse(without_secrets(path) + ": only a local file or folder will do here, and this is a URL");
}

bool is_safe_relative_path(std::string_view path) {
  return !path.empty() && std::ranges::none_of(std::views::split(path, '/'), [](const auto& segment) {
    const std::string_view name(segment.begin(), segment.end());
    return name.empty() || name == "." || name == "..";
  });
}

std::string normal_name(const std::string& name) {
  return is_url(name) ? name : std::filesystem::path(name).lexically_normal().string();
}

}  // namespace hopsum
