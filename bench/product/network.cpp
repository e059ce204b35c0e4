// A file's bytes sent to a daemon: over more and more streams, and from a distance.
#include <fmt/format.h>

#include "common/delay_proxy.h"
#include "hopsum/client.h"
#include "product/bench.h"
#include "product/idle_server.h"

namespace hopsum::bench {
namespace {

void measure_streams(Bench& bench, const TestFile& file, const PrivateDaemon& daemon, unsigned streams) {
  const Ceiling idle = measure_idle_streams(bench, streams, file.size);
  Client client({.servers = {daemon.address()}, .streams = streams});
  bench.compare(kOverGrpc, file.size, file.size, file.digest,
                {{fmt::format("{} stream{}", streams, streams == 1 ? "" : "s"),
                  [&] { return client.hash_file(file.path).digest; },
                  {idle, file.on_any_backend}}});
}

// Both go through a proxy, so that they differ only in the delay. With 0 streams, the client chooses.
void measure_distance(Bench& bench, const TestFile& file, const PrivateDaemon& daemon, unsigned streams,
                      const char* near_name, const char* far_name) {
  const DelayProxy near(daemon.socket_path(), std::chrono::milliseconds(0));
  const DelayProxy far(daemon.socket_path(), std::chrono::milliseconds(20));
  Client near_client({.servers = {near.address()}, .streams = streams});
  Client far_client({.servers = {far.address()}, .streams = streams});
  bench.compare(kOverDistance, file.size, file.size, file.digest,
                {{near_name, [&] { return near_client.hash_file(file.path).digest; }},
                 {far_name, [&] { return far_client.hash_file(file.path).digest; }}});
}

}  // namespace

void measure_network(Bench& bench) {
  if (bench.settings.is_of_a_folder()) return;
  const TestFile& file = bench.test_file();
  const PrivateDaemon daemon({});
  bench.daemon = &daemon;
  for (const unsigned streams : {1, 2, 4, 8, 16}) {
    if (bench.settings.every_figure || streams == 8) measure_streams(bench, file, daemon, streams);
  }
  measure_distance(bench, file, daemon, 0, kNear, kFar);
  if (bench.settings.every_figure) measure_distance(bench, file, daemon, 1, "1 stream, no delay", "1 stream, 20 ms");
  bench.daemon = nullptr;
}

}  // namespace hopsum::bench
