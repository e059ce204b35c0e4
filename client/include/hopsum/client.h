// The C++ client of hopsumd. This header needs no gRPC.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "hopsum/engine.h"

namespace hopsum {

struct ClientOptions {
  // "local", "unix:PATH" or "HOST:PORT". A large input is striped over all of them.
  std::vector<std::string> servers{"local"};
  unsigned streams = 0;  // over all servers; 0 chooses from the number of cores

  // Beyond loopback, a token is sent only over TLS.
  std::string token = {};

  // Paths of PEM files. Any of them turns TLS on; with no authority given, the system's are trusted.
  std::string tls_ca = {}, tls_cert = {}, tls_key = {};

  // Striped work is sent again until no daemon has answered for this long.
  std::chrono::milliseconds patience{20'000};

  // Hears of a daemon that the work goes on without. Called on any thread.
  std::function<void(const std::string&)> on_warning = {};
};

// An Engine whose hashing is done by daemons.
class Client : public Engine {
 public:
  // Throws unless at least one daemon answers.
  explicit Client(const ClientOptions& options = {});

  // Hashes a file that the daemons read themselves. `path` is absolute, and under their roots.
  Result hash_server_file(const std::string& path, const Parameters& parameters = {});

  // The indices of each set of two or more equal digests.
  std::vector<std::vector<uint32_t>> find_duplicates(ByteView digests, size_t digest_size);
};

}  // namespace hopsum
