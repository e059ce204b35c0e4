// A file or folder: in this process, through a daemon, and against other programs.
#include <fcntl.h>
#include <fmt/format.h>

#include "dataset/storage.h"
#include "engine/runtime.h"
#include "hopsum/client.h"
#include "product/idle_server.h"
#include "product/programs.h"
#include "support/records.h"

namespace hopsum::bench {
namespace {

void measure_peers(Bench& bench, const std::string& path, uint64_t size, const Bytes& expected,
                   const std::vector<Ceiling>& ceilings) {
  std::vector<Contender> programs{
      program("hopsum", {sibling("hopsum"), "--no-names", path}, true, ceilings),
      program("hopsum, one thread", {sibling("hopsum"), "--no-names", "--backend", "cpu", "--num-threads", "1", path},
              true, {bench.one_core}),
      program("hopsum, GPU", {sibling("hopsum"), "--no-names", "--backend", "gpu", path}, true, {bench.pinned_copy})};
  if (!bench.has_gpu()) programs.back().run = nullptr;
  if (is_on_path("k12sum"))
    programs.push_back(program("k12sum", {"k12sum", "--no-names", "--num-threads", "1", path}, true));
  if (is_on_path("b3sum")) programs.push_back(program("b3sum", {"b3sum", path}, false));
  for (const std::string name : {"sha256", "sha3-256", "shake128"}) {
    Command command{"openssl", "dgst", "-" + name, path};
    if (name == "shake128") command.insert(command.end() - 1, {"-xoflen", "32"});
    if (is_on_path("openssl")) programs.push_back(program("openssl " + name, command, false));
  }
  bench.compare(kCachedFile, size, size, expected, programs);
}

void measure_file(Bench& bench, const std::string& path) {
  const std::shared_ptr<File> file = with_error_prefix(path, [&] { return File::open(path); });
  const uint64_t size = file->size().value_or(0);
  if (size == 0) throw Error(ErrorKind::kIo, path + ": it is empty, or cannot be read more than once");
  const Ceiling reading = bench.measure_ceiling("plain read", size, [&] {
    bench.all_cores.runtime().workers.for_each((size + kSliceSize - 1) / kSliceSize, [&](size_t index) {
      thread_local Buffer scratch;
      scratch.view_of({file, index * kSliceSize, std::min(kSliceSize, size - index * kSliceSize)});
    });
  });
  // Not the two in turn: while one core hashes, the others read faster.
  const Ceiling cores =
      std::ranges::min({reading, {"all cores' leaves", bench.threads * bench.one_core.rate}}, {}, &Ceiling::rate);
  const Ceiling any = bench.has_gpu() ? reading : cores;

  Engine one_thread({.backend = Backend::kCpu, .threads = 1});
  const Bytes expected = one_thread.hash_file(path).digest;
  const PrivateDaemon daemon({"--root", path});
  bench.daemon = &daemon;
  Client client({.servers = {daemon.address()}});
  bench.compare("A file", size, size, expected,
                {{"one thread", [&] { return one_thread.hash_file(path).digest; }, {bench.one_core}},
                 {kAllCores, [&] { return bench.all_cores.hash_file(path).digest; }, {cores}},
                 {kAuto, [&] { return bench.automatic.hash_file(path).digest; }, {any}},
                 {"GPU", bench.on_gpu([&] { return bench.gpu->hash_file(path).digest; }), {reading, bench.pinned_copy}},
                 {"--on-server, warm daemon", [&] { return client.hash_server_file(path).digest; }, {any}},
                 {"its descriptor, warm daemon", [&] { return client.hash_file(path).digest; }, {any}}});
  bench.done += 0.05;

  for (const unsigned streams : {1, 2, 4, 8, 16}) {
    const Ceiling idle = measure_idle_streams(bench, streams, size);
    Client striping({.servers = {daemon.address()}, .streams = streams});
    bench.compare("A file over gRPC", size, size, expected,
                  {{fmt::format("{} stream{}", streams, streams == 1 ? "" : "s"),
                    [&] { return striping.hash_file(path).digest; },
                    {idle, any}}});
    bench.done += 0.02;
  }
  bench.daemon = nullptr;
  measure_peers(bench, path, size, expected, {any});
  measure_uncached_file(bench, path, size);
}

void measure_folder(Bench& bench, const std::string& path) {
  const uint64_t size =
      std::max<uint64_t>(1, LocalStorage(bench.all_cores).measure({path}, {}, std::atomic<bool>(false)));
  const auto tree = std::bind_front(tree_command, path);
  const auto each_file = std::bind_front(for_each_file, path);
  Child(each_file("cat")).output();  // hopsum itself would leave most of it uncached
  std::vector<Contender> programs{
      program("hopsum", tree("auto"), true), program("hopsum, all cores", tree("cpu"), true),
      program("hopsum, GPU", tree("gpu"), true), program("cat, hashing nothing", each_file("cat"), false)};
  if (!bench.has_gpu()) programs[2].run = nullptr;
  if (is_on_path("b3sum")) programs.push_back(program("b3sum", each_file("b3sum"), false));
  if (is_on_path("k12sum")) programs.push_back(program("k12sum", each_file("k12sum"), false));
  bench.compare(kCachedFolder, size, size, programs[0].run(), programs);
  measure_uncached_folder(bench, path);
}

}  // namespace

void measure_files(Bench& bench) {
  if (!bench.settings.path.empty()) {
    const std::string path = std::filesystem::canonical(bench.settings.path);
    (std::filesystem::is_directory(path) ? measure_folder : measure_file)(bench, path);
    return;
  }
  const Workspace workspace;
  const std::string path = workspace.path("random");
  const Descriptor file(check_system(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600)));
  write_all(file.get(),
            ByteView(bench.data).first(std::min<size_t>(bench.data.size(), bench.settings.quick ? 64 << 20 : 1 << 30)));
  check_system(fdatasync(file.get()));  // or the write-back would run beside the measurements
  measure_file(bench, path);
  measure_uncached_folders(bench);
}

}  // namespace hopsum::bench
