// hopsum's own shared libraries, which are loaded only by the runs that need them.
#pragma once

#include "hopsum/client.h"

namespace hopsum {

// The library of this name in lib/, beside the running program's folder.
std::string path_of_module(const std::string& name);

void* load_function(const std::string& library, const char* name);

// As `daemons_at`, from the client library at this path. Loading gRPC takes longer than hashing a small file.
DaemonConnector load_daemons_at(ClientOptions options, const std::string& library);

}  // namespace hopsum
