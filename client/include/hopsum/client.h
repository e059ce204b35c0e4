// The C++ client of hopsumd. This header needs no gRPC.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "hopsum/links.h"
#include "hopsum/session.h"

namespace hopsum {

struct ClientOptions {
  // "local", "unix:PATH" or "HOST:PORT". Work is shared among them, and moves from one that fails.
  std::vector<std::string> servers{"local"};

  // To stripe a large input over, on all servers together. With 0, a file's descriptor is passed instead where the
  // daemons are on Unix sockets, and otherwise the number of cores decides.
  unsigned streams = 0;

  // Beyond loopback, a token is sent only over TLS.
  std::string token = {};

  // Paths of PEM files. Any of them turns TLS on; with no authority given, the system's are trusted.
  std::string tls_ca = {}, tls_cert = {}, tls_key = {};

  // Work that can be repeated waits for room, or for a daemon, until it has made no progress for this long.
  std::chrono::milliseconds patience{20'000};

  // Hears of a daemon that the work goes on without. Called on any thread.
  std::function<void(const std::string&)> on_warning = {};
};

// Makes daemons do the engine's hashing, and throws unless one answers. It has a C name, so that it can be loaded on
// demand.
extern "C" Daemons* hopsum_connect(const ClientOptions& options, Engine& engine);

// For SessionOptions::daemons.
inline DaemonConnector daemons_at(ClientOptions options) {
  return [options = std::move(options)](Engine& engine) -> Daemons& { return *hopsum_connect(options, engine); };
}

// A folder that the daemons read themselves, and what to take of it. Patterns are those of `hopsum --include`.
struct ServerFolder {
  std::string path;  // absolute, and under their roots
  std::vector<std::string> includes = {}, excludes = {};
  std::optional<Links> links = {};  // by default as `hopsum -r` or `--tree` does
};

struct ServerEntry {
  enum class Kind { kFile, kFolder, kLink, kSpecial, kFiltered, kUnreadable };

  Kind kind;
  std::string path;    // from the folder, whose own is empty; any other folder's ends in a slash
  Result result = {};  // of a file: its size, and its digest if asked for
  std::optional<Error> error = {};
  std::string target = {};  // of a link
};

// An Engine whose hashing is done by daemons.
class Client : public Engine {
 public:
  // Throws unless at least one daemon answers.
  explicit Client(const ClientOptions& options = {});

  // Hashes a file that the daemons read themselves. `path` is absolute, and under their roots.
  Result hash_server_file(const std::string& path, const Parameters& parameters = {});

  // The same, and gives `leaves` its chaining values, with runs of zeros.
  Result map_server_file(const std::string& path, std::shared_ptr<Consumer> leaves, const Parameters& parameters = {});

  // Visits all under a folder, in the byte order of the paths, or all that comes `after` an entry's path. Without
  // parameters, nothing is hashed.
  void walk_server_folder(const ServerFolder& folder, const std::function<void(const ServerEntry&)>& visit,
                          const std::optional<Parameters>& parameters = Parameters(),
                          const std::optional<std::string>& after = {});

  // As `hopsum --tree` gives it.
  Result hash_server_tree(const ServerFolder& folder, const Parameters& parameters = {});

  // The indices of each set of two or more equal digests.
  std::vector<std::vector<uint32_t>> find_duplicates(ByteView digests, size_t digest_size);

 private:
  Daemons& daemons_;
};

}  // namespace hopsum
