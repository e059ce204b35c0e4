// Data that is not in the page cache: one file, and folders.
#include <fcntl.h>

#include <algorithm>
#include <fstream>

#include "hopsum/client.h"
#include "input/file.h"
#include "product/programs.h"
#include "storage/walker.h"

namespace hopsum::bench {
namespace {

// Needs no root. False if the file stays cached, as on tmpfs.
bool evict(const std::string& path) {
  Descriptor descriptor(check_system(open(path.c_str(), O_RDONLY | O_CLOEXEC)));
  fdatasync(descriptor.get());
  posix_fadvise(descriptor.get(), 0, 0, POSIX_FADV_DONTNEED);
  const File file(std::move(descriptor));
  return !file.is_cached(0, file.size().value_or(0));
}

void compare_uncached(Bench& bench, const std::string& section, const std::vector<std::string>& files, uint64_t bytes,
                      std::vector<Contender> contenders) {
  const Bytes expected = contenders[0].run();
  const bool can_evict = std::ranges::count_if(files, evict) > 0;
  for (Contender& contender : contenders) {
    contender.prepare = [&] { std::ranges::for_each(files, evict); };
    if (!can_evict) contender.run = nullptr;
  }
  bench.compare(section, bytes / std::max<size_t>(files.size(), 1), bytes, expected, contenders);
}

void measure_uncached_file(Bench& bench, const std::string& path, uint64_t size) {
  const PrivateDaemon daemon({"--root", path});
  bench.daemon = &daemon;
  Client client({.servers = {daemon.address()}});
  std::vector<Contender> contenders{program(kProgram, {sibling("hopsum"), "--no-names", path}, true),
                                    {"hopsum, --on-server", [&] { return client.hash_server_file(path).digest; }}};
  const bool can_read_direct = static_cast<bool>(Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_DIRECT)));
  if (can_read_direct && is_on_path("dd"))
    contenders.push_back(program("dd, hashing nothing",
                                 {"dd", "if=" + path, "of=/dev/null", "bs=4M", "iflag=direct", "status=none"}, false));
  if (is_on_path("b3sum")) contenders.push_back(program("b3sum", {"b3sum", path}, false));
  if (is_on_path("k12sum")) contenders.push_back(program("k12sum", {"k12sum", "--no-names", path}, true));
  compare_uncached(bench, kUncachedFile, {path}, size, contenders);
  bench.daemon = nullptr;
}

void measure_uncached_folder(Bench& bench, const std::string& path) {
  std::vector<std::string> files;
  uint64_t bytes = 0;
  walk(path, {{}, true}, bench.all_cores, [&](const WalkEntry& entry) {
    if (entry.kind != WalkEntry::Kind::kFile) return;
    files.push_back(entry.path);
    bytes += entry.version.size();
  });
  std::vector<Contender> contenders{program(kProgram, tree_command(path, "auto"), true),
                                    program("16 cat, hashing nothing", for_each_file(path, "-P16 -n40 cat"), false)};
  if (is_on_path("b3sum")) contenders.push_back(program("16 b3sum", for_each_file(path, "-P16 -n40 b3sum"), false));
  compare_uncached(bench, kUncachedFolder, files, std::max<uint64_t>(bytes, 1), contenders);
}

void measure_folders_of_random_files(Bench& bench) {
  for (const size_t size : {3'000'000, 100'000}) {
    const Workspace workspace;
    const size_t count =
        std::min<size_t>(bench.data.size() / size, (size > 1'000'000 ? 320 : 3200) / (bench.settings.quick ? 16 : 1));
    for (size_t index = 0; index < count; ++index) {
      const std::string path = workspace.path(std::to_string(index));
      if (!(std::ofstream(path) << chars_of(bench.data).substr(index * size, size) << std::flush))
        throw system_error(errno, path);
    }
    syncfs(Descriptor(open(workspace.path("").c_str(), O_RDONLY | O_CLOEXEC)).get());
    measure_uncached_folder(bench, workspace.path(""));
  }
}

}  // namespace

void measure_uncached(Bench& bench) {
  if (bench.settings.is_of_a_folder()) {
    measure_uncached_folder(bench, bench.settings.path);
    return;
  }
  measure_uncached_file(bench, bench.test_file().path, bench.test_file().size);
  if (bench.settings.path.empty()) measure_folders_of_random_files(bench);
}

}  // namespace hopsum::bench
