#pragma once

#include "remote/retry.h"

namespace hopsum::remote {

// Its bytes cannot be read here, but its slices can go to the daemons as ranges.
Opened open_server_file(Fleet& fleet, const std::string& path);

// `striped` shares a file's leaves out, and any one daemon runs the final node, since only they have the file's ends.
HashOutput hash_on_many_daemons(Fleet& fleet, Engine& striped, const Opened& file, const Parameters& parameters);

}  // namespace hopsum::remote
