// The names of objects in buckets and of files on the web.
#pragma once

#include <cstdint>
#include <string>

#include "hopsum/error.h"

namespace hopsum {

// Whether it starts with s3://, http:// or https://, in any case.
bool is_url(std::string_view name);

struct Url {
  // Errors do not repeat the text, which may hold a secret.
  static Url parse(std::string_view text);

  bool is_in_bucket() const { return scheme == "s3"; }
  bool is_secure() const { return scheme == "https"; }

  std::string bare_host() const { return host.starts_with('[') ? host.substr(1, host.size() - 2) : host; }
  std::string authority() const;  // the host, and the port unless that is the scheme's own
  std::string origin() const { return scheme + "://" + authority(); }
  std::string path_and_query() const { return query.empty() ? path : path + '?' + query; }

  std::string scheme;
  std::string user = {};  // NAME:PASSWORD, as it was written
  std::string host = {};  // or the bucket; an IPv6 address keeps its brackets
  uint16_t port = 0;

  // It starts with a slash. A bucket's key follows that exactly as it is. On the web it is escaped, and has no "." or
  // "..".
  std::string path = "/";
  std::string query = {};
};

// Escapes every byte but letters, digits, "-._~" and those in `kept`.
std::string percent_encoded(std::string_view text, std::string_view kept = "");
std::string percent_decoded(std::string_view text);

// A name with no password, and with no query unless each of its parameters is known to be harmless. Any name that is
// not a web address stays as it is.
std::string without_secrets(std::string_view name);

// The same for each web address in a message.
std::string without_secrets_in(std::string_view message);

// Refuses a URL where only a local file will do, as for an output.
void require_local(const std::string& path);

// Whether it names something below a folder, and is the only spelling of that: no segment is empty, "." or "..".
bool is_safe_relative_path(std::string_view path);

// For a key that is not such a path, where it would become a file's name.
inline Error unsafe_key() {
  return {ErrorKind::kInvalidArgument, "no file can have this key as its name, since a part of it is empty, . or .."};
}

inline Error no_ranges() {
  return {ErrorKind::kInvalidArgument,
          "it can only be read from start to end, since its server sends no ranges or no strong ETag"};
}

// As std::filesystem::path::lexically_normal, but a URL stays as it is.
std::string normal_name(const std::string& name);

}  // namespace hopsum
