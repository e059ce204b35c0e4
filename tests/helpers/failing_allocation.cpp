#include "helpers/failing_allocation.h"

#include <cstddef>
#include <new>

namespace {

thread_local int allocations_left = 0;

}  // namespace

void hopsum::test::fail_allocation(int number) { allocations_left = number; }

// The linker sends operator new here, with --wrap.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" void* __real__Znwm(size_t size);
extern "C" void* __wrap__Znwm(size_t size) {
  const bool is_due = allocations_left == 1;
  if (allocations_left > 0) --allocations_left;
  if (is_due) throw std::bad_alloc();
  return __real__Znwm(size);
}
// NOLINTEND(bugprone-reserved-identifier)
