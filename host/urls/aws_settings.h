#pragma once

#include <optional>

#include "support/url.h"

namespace hopsum::urls {

// What AWS's variables and the chosen profile say, apart from the credentials.
struct AwsSettings {
  // Throws if AWS_PROFILE names a profile that there is not, or the endpoint is no web address.
  static AwsSettings of_environment();

  // Where a bucket's object or listing is on the web.
  Url locate(const Url& object, const std::string& bucket_region) const;

  std::string region = "us-east-1";
  std::optional<Url> endpoint = {};
  std::string addressing_style = {};  // "path", "virtual", or else whichever suits
  std::string ca_bundle = {};
  bool uses_sso = false;
};

// A region becomes part of a host's name.
bool is_region(std::string_view name);

}  // namespace hopsum::urls
