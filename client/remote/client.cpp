#include "remote/remote.h"

namespace hopsum {
namespace {

Remote& remote_of(const Engine& engine) { return static_cast<Remote&>(*engine.runtime().daemons); }

}  // namespace

Client::Client(const ClientOptions& options) : Engine({.backend = Backend::kCpu}) {
  hopsum_connect(options, runtime());
}

Result Client::hash_server_file(const std::string& path, const Parameters& parameters) {
  const HashOutput digest =
      with_error_prefix(path, [&] { return remote_of(*this).hash_server_file(*this, path, parameters); });
  return digest.result(parameters.length);
}

std::vector<std::vector<uint32_t>> Client::find_duplicates(ByteView digests, size_t digest_size) {
  const Groups groups = remote_of(*this).find_duplicates(digests, digest_size);
  std::vector<std::vector<uint32_t>> sets(groups.size());
  for (size_t group = 0; group < groups.size(); ++group) sets[group].assign(groups[group].begin(), groups[group].end());
  return sets;
}

}  // namespace hopsum
