// The known answers on every kernel that this processor runs, with no test library to cross-compile.
#include <cstdio>

#include "core/kernel.h"
#include "core/self_test.h"
#include "helpers/reference.h"
#include "hopsum/engine.h"
#include "hopsum/koala.h"

int main() {
  using namespace hopsum;
  const Bytes data = hash({}, {kTurboShake128, 4 << 20});
  const koala::State key = koala::initial_string(ByteView(data).first(32));
  const ByteView item = ByteView(data).first(50);
  koala::Prf prf(key);
  prf.absorb(item);
  bool ok = Engine({.threads = 2}).hash(data).digest == reference::hash("kt128", data, {}, 32);
  for (const CpuKernel* kernel : cpu_kernels()) {
    self_test(*kernel);
    ok = ok && koala::tag_batch(key, {&item, 1}, *kernel) == copy_of(prf.tag());
    std::printf("%s ", kernel->name);
  }
  std::puts(ok ? "OK" : "FAILED");
  return ok ? 0 : 1;
}
