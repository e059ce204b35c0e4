#pragma once

namespace hopsum::bench {

// Spins on this many threads for a moment, and gives the share of that time in which they ran. It is near 1 on an idle
// machine. Unlike the load average, it also sees a container's quota, and does not see cores that are not ours.
double probe_free_share(unsigned threads);

}  // namespace hopsum::bench
