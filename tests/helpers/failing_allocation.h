#pragma once

namespace hopsum::test {

// Makes the calling thread's allocation with this number, counted from 1 and from now, throw std::bad_alloc.
void fail_allocation(int number);

}  // namespace hopsum::test
