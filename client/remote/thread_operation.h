#pragma once

#include "remote/connection.h"

namespace hopsum::remote {

// Runs `work`, which waits for a digest, on a thread of its own. It returns nothing if no thread can be started.
// If `is_quick`, the next input may start at once, since this one will not keep a disk seeking.
std::optional<Operation> start_on_thread(
    Runtime& runtime, const Parameters& parameters, const OperationOptions& options, bool is_quick,
    std::function<HashOutput(const Interrupt&, std::atomic<uint64_t>& done_bytes)> work);

}  // namespace hopsum::remote
