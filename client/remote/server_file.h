// Files that the daemons read themselves.
#pragma once

#include <list>

#include "remote/connection.h"

namespace hopsum::remote {

// One daemon does it all.
HashOutput hash_on_one_daemon(const Connection& daemon, const std::string& path, const Parameters& parameters,
                              std::atomic<uint64_t>& progress);

// `striped` shares the leaves out, and any one of `daemons` runs the final node, since only they have the file's ends.
HashOutput hash_on_many_daemons(const std::list<Connection>& daemons, Engine& striped, const std::string& path,
                                const Parameters& parameters, std::chrono::milliseconds patience);

}  // namespace hopsum::remote
