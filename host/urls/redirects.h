// Where a redirect may lead.
#pragma once

#include <vector>

#include "support/url.h"

namespace hopsum::urls {

// A server that a request has gone to, or would go to.
struct Server {
  bool is_secure = false;
  std::vector<std::string> addresses = {};  // none if only a proxy can look them up
};

// Whether it is anything but an address on the public internet: this machine's, a local network's, or a reserved one.
bool is_private_address(const std::string& address);

// Throws if it leads from https to http, or from a public address to a private one.
void check_redirect(const Server& from, const Server& to);

// What a Location header means. A password goes along only to the same scheme, host and port.
Url follow_redirect(const Url& from, std::string_view location);

}  // namespace hopsum::urls
