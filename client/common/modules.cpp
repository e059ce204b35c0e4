#include "common/modules.h"

#include <filesystem>

#include "storage/routing_storage.h"
#include "support/address.h"
#include "support/ascii.h"

namespace hopsum {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

std::string path_of_module(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / "../lib" / name;
}

DaemonConnector load_daemons_at(ClientOptions options, const std::string& library) {
  const auto connect = reinterpret_cast<decltype(&hopsum_connect)>(load_function(library, "hopsum_connect"));
  return [connect, options = std::move(options)](Engine& engine) -> Daemons& { return *connect(options, engine); };
}

std::vector<std::string> servers_in_environment() {
  const std::string listed = variable("HOPSUM_SERVER");
  std::vector<std::string> servers;
  for (const std::string_view word : split_words(listed, ",")) {
    if (!trim(word).empty())
      with_error_prefix("HOPSUM_SERVER", [&] { Address::parse(servers.emplace_back(trim(word))); });
  }
  return servers;
}

void take_credentials_from_environment(ClientOptions& client, std::string& token_file) {
  for (const auto& [setting, name] : {std::pair{&token_file, "HOPSUM_TOKEN_FILE"},
                                      {&client.tls_ca, "HOPSUM_TLS_CA"},
                                      {&client.tls_cert, "HOPSUM_TLS_CERT"},
                                      {&client.tls_key, "HOPSUM_TLS_KEY"}}) {
    if (setting->empty()) *setting = variable(name);
  }
}

}  // namespace hopsum
