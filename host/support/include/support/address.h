// What the daemon and its clients must agree on before they connect.
#pragma once

#include <string>

namespace hopsum {

struct Address {
  std::string target;       // for gRPC
  std::string socket_path;  // if it is a Unix socket in the file system
  bool is_default = false;
  bool stays_on_this_machine = false;

  // "local", "unix:PATH" or "HOST:PORT", or any other target of gRPC's.
  static Address parse(const std::string& text);
};

// Throws unless the default socket's folder, if it exists, is this user's own and closed to all others.
// Otherwise someone else could stand in for the daemon and answer with any digest.
void check_default_socket_folder(const Address& address);

// Throws unless a header can carry it.
void check_token(std::string_view token);

// The one word in a token file.
std::string read_token(const std::string& path);

// A certificate or key file's text, or none for an empty path.
std::string read_pem(const std::string& path);

}  // namespace hopsum
