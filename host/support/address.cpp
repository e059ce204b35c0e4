#include "support/address.h"

#include <arpa/inet.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "hopsum/error.h"
#include "support/ascii.h"
#include "support/text.h"

namespace hopsum {
namespace {

std::string default_socket_path() {
  const char* runtime = std::getenv("XDG_RUNTIME_DIR");
  const bool usable = runtime != nullptr && runtime[0] == '/';
  return (usable ? std::string(runtime) + "/hopsum" : "/tmp/hopsum-" + std::to_string(geteuid())) + "/hopsumd.sock";
}

bool is_loopback(std::string_view host) {
  in_addr address{};
  if (inet_pton(AF_INET, std::string(host).c_str(), &address) == 1) return ntohl(address.s_addr) >> 24 == 127;
  return host == "localhost" || host == "[::1]";
}

}  // namespace

Address Address::parse(const std::string& text) {
  const auto refuse = [&](const char* why) {
    return Error(ErrorKind::kInvalidArgument, "the address '" + text + "' " + why);
  };
  Address address{text, "", text == "local", true};
  if (address.is_default) address.target = "unix:" + default_socket_path();
  if (std::string_view path = address.target; take_prefix(path, "unix:")) {
    if (path.starts_with("///")) path.remove_prefix(2);
    if (path.empty() || path.size() >= sizeof(sockaddr_un::sun_path))
      throw refuse("needs a socket path of 1 to 107 bytes");
    // gRPC reads the target as a URI, and would then use another path than this one.
    if (path.find_first_of("%?#") != std::string::npos) throw refuse("cannot have %, ? or # in its socket path");
    address.socket_path = path;
    return address;
  }
  if (text.starts_with("unix-abstract:")) return address;

  const size_t colon = text.rfind(':');
  if (colon == std::string::npos || colon == 0 || parse_unsigned(text.substr(colon + 1)).value_or(UINT64_MAX) > 65535) {
    throw refuse("is none of local, unix:PATH and HOST:PORT");
  }
  address.stays_on_this_machine = is_loopback(std::string_view(text).substr(0, colon));
  return address;
}

void check_default_socket_folder(const Address& address) {
  const std::string folder = std::filesystem::path(address.socket_path).parent_path();
  struct stat status{};
  if (!address.is_default || lstat(folder.c_str(), &status) != 0) return;
  if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & 077) != 0) {
    throw Error(ErrorKind::kPermissionDenied,
                folder + " must be a folder of yours that no one else can enter (mode 700)");
  }
}

void check_token(std::string_view token) {
  if (token.size() > 4096) refuse("a token is limited to 4096 characters");
  if (token.empty() || !std::ranges::all_of(token, [](char letter) { return letter > ' ' && letter <= '~'; }))
    refuse("a token is one word of printable ASCII, on one line");
}

std::string read_token(const std::string& path) {
  const std::string token(trim(read_text_file(path)));
  if (token.empty()) refuse(path + ": the token file is empty");
  with_error_prefix(path, [&] { check_token(token); });
  return token;
}

std::string read_pem(const std::string& path) {
  if (path.empty()) return "";
  std::string text = read_text_file(path);
  if (text.find("-----BEGIN") == std::string::npos) throw Error(ErrorKind::kInvalidArgument, path + ": not a PEM file");
  return text;
}

}  // namespace hopsum
