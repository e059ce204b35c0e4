#include "urls/redirects.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>

#include "hopsum/error.h"

namespace hopsum::urls {
namespace {

struct Network {
  const char* start;
  unsigned bits;
};

constexpr Network kPrivateIpv4[] = {{"0.0.0.0", 8},      {"10.0.0.0", 8},    {"100.64.0.0", 10}, {"127.0.0.0", 8},
                                    {"169.254.0.0", 16}, {"172.16.0.0", 12}, {"192.0.0.0", 24},  {"192.168.0.0", 16},
                                    {"198.18.0.0", 15},  {"224.0.0.0", 3}};
constexpr Network kPublicIpv6{"2000::", 3};

// These hold an IPv4 address, right after their own bits: a mapped one, and those of NAT64 and 6to4.
constexpr Network kIpv4Carriers[] = {{"::ffff:0:0", 96}, {"64:ff9b::", 96}, {"2002::", 16}};

using AddressBytes = std::array<uint8_t, sizeof(in6_addr)>;

bool is_in(const Network& network, int family, const uint8_t* address) {
  AddressBytes start{};
  inet_pton(family, network.start, start.data());
  for (unsigned bit = 0; bit < network.bits; ++bit) {
    if (((start[bit / 8] ^ address[bit / 8]) & (0x80 >> bit % 8)) != 0) return false;
  }
  return true;
}

bool is_private_ipv4(const uint8_t* address) {
  return std::ranges::any_of(kPrivateIpv4, [&](const Network& network) { return is_in(network, AF_INET, address); });
}

}  // namespace

bool is_private_address(const std::string& address) {
  AddressBytes bytes{};
  if (inet_pton(AF_INET, address.c_str(), bytes.data()) == 1) return is_private_ipv4(bytes.data());
  if (inet_pton(AF_INET6, address.c_str(), bytes.data()) != 1) return true;
  for (const Network& carrier : kIpv4Carriers) {
    if (is_in(carrier, AF_INET6, bytes.data())) return is_private_ipv4(&bytes[carrier.bits / 8]);
  }
  return !is_in(kPublicIpv6, AF_INET6, bytes.data());
}

void check_redirect(const Server& from, const Server& to) {
  if (from.is_secure && !to.is_secure)
    throw Error(ErrorKind::kPermissionDenied, "it redirects from https to http, which is never followed");
  const bool is_from_private = !from.addresses.empty() && std::ranges::all_of(from.addresses, is_private_address);
  if (!is_from_private && std::ranges::any_of(to.addresses, is_private_address)) {
    throw Error(ErrorKind::kPermissionDenied,
                "it redirects from a public address to a private one, which is never followed");
  }
}

Url follow_redirect(const Url& from, std::string_view location) {
  const size_t mark = location.find_first_of(":/?#");
  const bool has_scheme = mark != std::string_view::npos && location[mark] == ':';
  const std::string start = has_scheme                   ? ""
                            : location.starts_with("//") ? from.scheme + ':'
                            : location.starts_with('/')  ? from.origin()
                            : location.starts_with('?') ? from.origin() + from.path
                                                        : from.origin() + from.path.substr(0, from.path.rfind('/') + 1);
  Url to =
      with_error_prefix("it redirects to no web address", [&] { return Url::parse(start + std::string(location)); });
  if (to.is_in_bucket()) throw Error(ErrorKind::kPermissionDenied, "it redirects to a bucket, which is never followed");
  to.user = to.origin() == from.origin() ? from.user : "";
  return to;
}

}  // namespace hopsum::urls
