#include "calls/passed_files.h"

#include <sys/random.h>

namespace hopsum::server {

std::shared_ptr<const void> PassedFiles::take_slot() {
  const bool has_room = ++*used_slots_ <= limit_;
  const std::shared_ptr<const void> slot(this, [used_slots = used_slots_](const void* /*any*/) { --*used_slots; });
  return has_room ? slot : nullptr;
}

std::string PassedFiles::add(Passed passed) {
  std::string ticket(16, '\0');
  check_system(getrandom(ticket.data(), ticket.size(), 0));
  const std::lock_guard lock(mutex_);
  waiting_.emplace(ticket, std::move(passed));
  return ticket;
}

PassedFiles::Passed PassedFiles::take(const std::string& ticket) {
  const std::lock_guard lock(mutex_);
  auto found = waiting_.extract(ticket);
  return found ? std::move(found.mapped()) : Passed{nullptr, Descriptor()};
}

}  // namespace hopsum::server
