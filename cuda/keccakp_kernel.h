#pragma once

#include <cuda_runtime_api.h>

#include "core/sponge_job.h"
#include "hopsum/algorithm.h"

namespace hopsum::cuda {

// One thread for each leaf. Unless `leaves` is aligned to 8 bytes, kOverread bytes after them must be readable.
void launch_leaves(const Algorithm& algorithm, const uint8_t* leaves, size_t count, uint8_t* cvs, cudaStream_t stream);

// One thread for each job. kOverread bytes after each job's head and tail must be readable.
void launch_sponges(const Algorithm& algorithm, const SpongeJob* jobs, size_t count, cudaStream_t stream);

}  // namespace hopsum::cuda
