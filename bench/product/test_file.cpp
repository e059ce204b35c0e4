#include "product/test_file.h"

#include <fcntl.h>

#include <algorithm>

#include "engine/runtime.h"
#include "input/file.h"
#include "product/bench.h"
#include "support/records.h"

namespace hopsum::bench {

TestFile::TestFile(Bench& bench) : path(bench.settings.path) {
  if (path.empty()) {
    path = workspace_.path("random");
    const Descriptor written(check_system(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600)));
    const size_t wanted = bench.settings.quick ? 64 << 20 : 1 << 30;
    write_all(written.get(), ByteView(bench.data).first(std::min(bench.data.size(), wanted)));
    check_system(fdatasync(written.get()));  // or the write-back would run beside the measurements
  }
  // Opening a pipe would wait for its writer.
  const std::shared_ptr<File> file =
      std::filesystem::is_fifo(path) ? nullptr : with_error_prefix(path, [&] { return File::open(path); });
  size = file ? file->size().value_or(0) : 0;
  if (size == 0) throw Error(ErrorKind::kIo, path + ": it is empty, or cannot be read more than once");
  reading = bench.measure_ceiling("plain read", size, [&] {
    bench.all_cores.for_each((size + kSliceSize - 1) / kSliceSize, [&](size_t index) {
      thread_local Buffer scratch;
      scratch.view_of({file, index * kSliceSize, std::min(kSliceSize, size - index * kSliceSize)});
    });
  });
  // The ceiling is the slower stage, and not the two in series: while one core hashes, the others read faster.
  on_cores =
      std::ranges::min({reading, {"hashing on all cores", bench.threads * bench.one_core.rate}}, {}, &Ceiling::rate);
  on_any_backend = bench.has_gpu() ? reading : on_cores;
  digest = Engine({.backend = Backend::kCpu, .threads = 1}).hash_file(path).digest;
}

}  // namespace hopsum::bench
