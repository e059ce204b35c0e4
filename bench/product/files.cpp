// A cached file or folder: in this process, through a daemon, and against other programs.
#include "hopsum/client.h"
#include "product/programs.h"
#include "storage/local_storage.h"

namespace hopsum::bench {
namespace {

void measure_peers(Bench& bench, const TestFile& file) {
  const std::string& path = file.path;
  std::vector<Contender> programs{
      program(kProgram, {sibling("hopsum"), "--no-names", path}, true, {file.on_any_backend}),
      program("hopsum, one thread", {sibling("hopsum"), "--no-names", "--backend", "cpu", "--num-threads", "1", path},
              true, {bench.one_core}),
      program("hopsum, GPU", {sibling("hopsum"), "--no-names", "--backend", "gpu", path}, true, {bench.pinned_copy})};
  if (!bench.has_gpu()) programs.back().run = nullptr;
  if (is_on_path("k12sum"))
    programs.push_back(program("k12sum", {"k12sum", "--no-names", "--num-threads", "1", path}, true));
  if (is_on_path("b3sum")) programs.push_back(program("b3sum", {"b3sum", path}, false));
  for (const std::string name : {"sha256", "sha3-256", "shake128"}) {
    if (name != "sha256" && !bench.settings.every_figure) continue;  // these are slow, and never the fastest peer
    Command command{"openssl", "dgst", "-" + name, path};
    if (name == "shake128") command.insert(command.end() - 1, {"-xoflen", "32"});
    if (is_on_path("openssl")) programs.push_back(program("openssl " + name, command, false));
  }
  bench.compare(kCachedFile, file.size, file.size, file.digest, programs);
}

void measure_connected(Bench& bench, const TestFile& file) {
  const std::string& path = file.path;
  const Ceiling& any = file.on_any_backend;
  Engine one_thread({.backend = Backend::kCpu, .threads = 1});
  const PrivateDaemon daemon({"--root", path});
  bench.daemon = &daemon;
  Client client({.servers = {daemon.address()}});
  bench.compare(
      kFile, file.size, file.size, file.digest,
      {{kOneThread, [&] { return one_thread.hash_file(path).digest; }, {bench.one_core}},
       {kAllCores, [&] { return bench.all_cores.hash_file(path).digest; }, {file.on_cores}},
       {kAuto, [&] { return bench.automatic.hash_file(path).digest; }, {any}},
       {kGpu, bench.on_gpu([&] { return bench.gpu->hash_file(path).digest; }), {file.reading, bench.pinned_copy}},
       {kOnServer, [&] { return client.hash_server_file(path).digest; }, {any}},
       {"its descriptor, warm daemon", [&] { return client.hash_file(path).digest; }, {any}}});
  bench.daemon = nullptr;
}

void measure_folder(Bench& bench, const std::string& path) {
  const uint64_t size =
      std::max<uint64_t>(1, LocalStorage(bench.all_cores).measure({path}, {}, std::atomic<bool>(false)));
  const auto tree = std::bind_front(tree_command, path);
  const auto each_file = std::bind_front(for_each_file, path);
  Child(each_file("cat")).output();  // hopsum itself would leave most of it uncached
  std::vector<Contender> programs{
      program(kProgram, tree("auto"), true), program("hopsum, all cores", tree("cpu"), true),
      program("hopsum, GPU", tree("gpu"), true), program("cat, hashing nothing", each_file("cat"), false)};
  if (!bench.has_gpu()) programs[2].run = nullptr;
  if (is_on_path("b3sum")) programs.push_back(program("b3sum", each_file("b3sum"), false));
  if (is_on_path("k12sum")) programs.push_back(program("k12sum", each_file("k12sum"), false));
  bench.compare(kCachedFolder, size, size, programs[0].run(), programs);
}

}  // namespace

void measure_files(Bench& bench) {
  if (bench.settings.is_of_a_folder()) {
    measure_folder(bench, bench.settings.path);
    return;
  }
  measure_connected(bench, bench.test_file());
  measure_peers(bench, bench.test_file());
}

}  // namespace hopsum::bench
