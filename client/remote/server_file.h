#pragma once

#include "remote/retry.h"

namespace hopsum::remote {

// Its bytes cannot be read here, but its slices can go to the daemons as ranges.
Opened open_server_file(Fleet& fleet, const std::string& path);

// The engine spreads the file's leaves over the daemons. One of them then runs the final node, since the client cannot
// read the file's first chunk and tail.
HashOutput hash_on_many_daemons(Fleet& fleet, Engine& striped, const Opened& file, const Parameters& parameters);

}  // namespace hopsum::remote
