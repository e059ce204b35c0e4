#pragma once

#include "engine/executor.h"

namespace hopsum {

// Hashes the messages of these lengths, which lie one after another in `packed`, as slices of about kSliceSize.
// No message is over 4 MiB. `done` gets the digests in order, or the first error, as a task of the executor.
void submit_batch(Executor& executor, const std::shared_ptr<Job>& job,
                  const std::shared_ptr<const Parameters>& parameters, Range packed, std::span<const uint32_t> lengths,
                  std::function<void(SliceResult)> done);

// Whether the customization and the output are short enough for batches.
bool suits_batches(const Parameters& parameters);

}  // namespace hopsum
