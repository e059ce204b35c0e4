#pragma once

#include "remote/retry.h"

namespace hopsum::remote {

// `striped` shares a file's leaves out, and any one daemon runs the final node, since only they have the file's ends.
HashOutput hash_on_many_daemons(Fleet& fleet, Engine& striped, const std::string& path, const Parameters& parameters);

}  // namespace hopsum::remote
