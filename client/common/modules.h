// hopsum's own shared libraries, which are loaded only by the runs that need them, and the client's default settings.
#pragma once

#include "hopsum/client.h"

namespace hopsum {

// The library of this name in lib/, beside the running program's folder.
std::string path_of_module(const std::string& name);

// As `daemons_at`, from the client library at this path. Loading gRPC takes longer than hashing a small file.
DaemonConnector load_daemons_at(ClientOptions options, const std::string& library);

// The daemons that HOPSUM_SERVER lists. Throws if one is no address.
std::vector<std::string> servers_in_environment();

// Fills in the token file and the TLS files that are not given, from HOPSUM_TOKEN_FILE and HOPSUM_TLS_*.
void take_credentials_from_environment(ClientOptions& client, std::string& token_file);

}  // namespace hopsum
