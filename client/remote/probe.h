#pragma once

#include "remote/connection.h"

namespace hopsum::remote {

// gRPC gives one status for a flooded daemon, a wrong address and wrong TLS settings. This connects without gRPC, and
// says what is wrong. It returns nothing if the daemon may only be flooded. Python's _probe.py does the same.
std::optional<std::string> find_mistake(const Connection& daemon, const ClientOptions& options);

}  // namespace hopsum::remote
