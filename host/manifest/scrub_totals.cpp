#include "hopsum/scrub.h"
#include "support/text.h"

namespace hopsum {
namespace {

std::string count_of(uint64_t count, const char* unit) {
  return std::to_string(count) + ' ' + unit + (count == 1 ? "" : "s");
}

std::string human_age(std::chrono::seconds age) {
  using namespace std::chrono_literals;
  return age >= 48h    ? count_of(age / 24h, "day")
         : age >= 2h   ? count_of(age / 1h, "hour")
         : age >= 2min ? count_of(age / 1min, "minute")
                       : count_of(age / 1s, "second");
}

}  // namespace

std::string ScrubTotals::summary() const {
  const bool has_passes = failed + never_checked < listed;
  return std::string(is_complete ? "full" : "partial") + " scrub: checked " + std::to_string(checked) + " of " +
         count_of(listed, "file") + " (" + human_size(bytes) + " read); " + std::to_string(failed) + " failed; " +
         std::to_string(never_checked) + " never checked; " +
         (oldest_age   ? "the oldest check was " + human_age(*oldest_age) + " ago"
          : has_passes ? "the oldest check has a date in the future"
                       : "none has passed");
}

}  // namespace hopsum
