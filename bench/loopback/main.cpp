// What sending costs on loopback TCP, from a client that is already connected.
#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <deque>

#include "common/children.h"
#include "common/console.h"
#include "hopsum/client.h"
#include "loopback/bare_copy.h"
#include "support/command_line.h"

namespace hopsum::bench {
namespace {

struct Settings {
  std::string path;
  unsigned rounds = 7, streams = 0;
  bool uses_tls = false;
};

struct Contender {
  std::string name;
  std::function<void()> run;
  std::vector<double> seconds = {}, daemon_seconds = {};
};

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// The contenders take turns, so that a busy moment affects them all alike. The first round is a warm-up.
void race(std::span<Contender> contenders, const PrivateDaemon& daemon, unsigned rounds) {
  for (unsigned round = 0; round <= rounds; ++round) {
    for (Contender& contender : contenders) {
      const double daemon_before = daemon.cpu_seconds();
      const auto start = std::chrono::steady_clock::now();
      contender.run();
      if (round == 0) continue;
      contender.seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
      contender.daemon_seconds.push_back(daemon.cpu_seconds() - daemon_before);
    }
  }
}

Certificate make_certificate(const Workspace& workspace) {
  Certificate certificate{workspace.path("cert.pem"), workspace.path("key.pem")};
  Child({"openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=hopsumd", "-addext",
         "subjectAltName=IP:127.0.0.1", "-keyout", certificate.key_path, "-out", certificate.path})
      .output();
  return certificate;
}

std::vector<ByteView> items_of(ByteView data, size_t size) {
  std::vector<ByteView> items;
  for (; data.size() >= size; data = data.subspan(size)) items.push_back(data.first(size));
  return items;
}

void expect(const Result& result, const Bytes& digest) {
  if (result.digest != digest) throw Error(ErrorKind::kIo, "the daemon's digest is wrong");
}

void measure(const Settings& settings, cli::Console& console) {
  const Workspace workspace;
  const auto certificate = settings.uses_tls ? std::optional(make_certificate(workspace)) : std::nullopt;
  const std::string address = fmt::format("127.0.0.1:{}", free_port());
  Command arguments{"--listen", address, "--insecure"};
  if (certificate)
    arguments.insert(arguments.end(), {"--tls-cert", certificate->path, "--tls-key", certificate->key_path});
  const PrivateDaemon daemon(arguments);
  Client client({.servers = {address}, .streams = settings.streams, .tls_ca = certificate ? certificate->path : ""});

  Engine here({.backend = Backend::kCpu});
  const Result whole = here.hash_file(settings.path);
  const Range file{open_file(settings.path), 0, whole.size};
  const Bytes data = random_data(std::min<uint64_t>(file.size, 256 << 20));
  const std::vector<ByteView> items = items_of(data, 1024);
  const Bytes digests = here.hash_batch(items).digest;

  std::vector<Contender> contenders{{"the file", [&] { expect(client.hash_file(settings.path), whole.digest); }},
                                    {"HashBatch, 1 KiB items", [&] { expect(client.hash_batch(items), digests); }}};
  std::deque<BareCopy> copies;
  for (unsigned connections = 1; connections <= std::min(here.options().threads, 8U); connections *= 2) {
    const BareCopy& bare = copies.emplace_back(connections, certificate);
    for (const size_t kib : {128, 1024}) {
      contenders.push_back({fmt::format("bare copy, {} x {} KiB", connections, kib),
                            [&bare, &file, kib] { bare.copy(file, kib << 10); }});
    }
  }
  race(contenders, daemon, settings.rounds);

  const auto seconds_of = [](const Contender& contender) { return median(contender.seconds); };
  const Contender& best_copy = *std::ranges::min_element(std::span(contenders).subspan(2), {}, seconds_of);
  const double limit = 1e-9 * static_cast<double>(file.size) / seconds_of(best_copy);
  const auto print = [&](const Contender& contender, uint64_t size) {
    const double gigabytes = 1e-9 * static_cast<double>(size), rate = gigabytes / seconds_of(contender);
    console.print(fmt::format("{:26} {:6.2f} {:10.2f} {:22.3f}\n", contender.name, rate, rate / limit,
                              median(contender.daemon_seconds) / gigabytes));
  };
  console.print(fmt::format("{:26} {:>6} {:>10} {:>22}\n", certificate ? "TLS" : "TCP", "GB/s", "x the copy",
                            "daemon's CPU, s per GB"));
  print(best_copy, file.size);
  print(contenders[0], file.size);
  print(contenders[1], data.size());
}

}  // namespace
}  // namespace hopsum::bench

int main(int argc, char** argv) {
  using namespace hopsum;
  bench::Settings settings;
  CLI::App app("Sends a file to a hopsumd of its own over loopback TCP, against the fastest bare copy of it.",
               "hopsum-loopback");
  app.add_option("FILE", settings.path, "A gigabyte or so, with no holes, that fits in the page cache")
      ->required()
      ->check(CLI::ExistingFile);
  app.add_flag("--tls", settings.uses_tls, "Use TLS for both; this needs the openssl program");
  app.add_option("--streams", settings.streams, "As for hopsum");
  app.add_option("--rounds", settings.rounds, "The median of this many is shown")
      ->check(CLI::Range(1, 1000))
      ->capture_default_str();
  if (const std::optional<int> status = parse_command_line(app, argc, argv)) return *status;

  std::signal(SIGPIPE, SIG_IGN);
  cli::Console console("hopsum-loopback");
  cli::run_and_exit(console, [&] { bench::measure(settings, console); });
}
