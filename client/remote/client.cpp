#include "remote/remote.h"

namespace hopsum {
namespace {

std::unique_ptr<Remote> connect(const ClientOptions& options) {
  std::unique_ptr<Remote> remote;
  hopsum_connect(options, remote);
  return remote;
}

}  // namespace

Client::Client(const ClientOptions& options) : Engine(connect(options)) {}

Result Client::hash_server_file(const std::string& path, const Parameters& parameters) {
  const HashOutput digest =
      with_error_prefix(path, [&] { return static_cast<Remote&>(*executor_).hash_server_file(path, parameters); });
  return digest.result(parameters.length);
}

std::vector<std::vector<uint32_t>> Client::find_duplicates(ByteView digests, size_t digest_size) {
  const Groups groups = static_cast<Remote&>(*executor_).find_duplicates(digests, digest_size);
  std::vector<std::vector<uint32_t>> sets(groups.size());
  for (size_t group = 0; group < groups.size(); ++group) sets[group].assign(groups[group].begin(), groups[group].end());
  return sets;
}

}  // namespace hopsum
