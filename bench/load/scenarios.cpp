#include "load/scenarios.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <latch>
#include <list>
#include <random>

#include "common/children.h"
#include "remote/hash_stream.h"

namespace hopsum::bench {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using remote::Connection, remote::HashStream, remote::RawCall;

constexpr uint64_t kSoakMemoryMiB = 256, kAllowanceMiB = 150;

struct Tally {
  bool is_flood = false;  // in a flood, gRPC may close connections to stay within its memory
  std::atomic<uint64_t> right = 0, wrong = 0, refused = 0, dropped = 0, failed = 0, abandoned = 0;

  // `call` returns whether its digest was right, or nothing if it abandoned the call on purpose.
  void count(cli::Console& console, const std::function<std::optional<bool>()>& call) {
    try {
      const std::optional<bool> outcome = call();
      ++(!outcome ? abandoned : *outcome ? right : wrong);
    } catch (const remote::CallDropped& error) {
      if ((is_flood ? dropped : failed)++ < 3) console.note(error.what());
    } catch (const Error& error) {
      if ((error.kind() == ErrorKind::kUnavailable ? refused : failed)++ < 3) console.note(error.what());
    }
  }

  void report(cli::Console& console) const {
    console.print(fmt::format(
        "{} right, {} wrong, {} refused at a limit, {} dropped, {} abandoned on purpose, {} failed otherwise\n",
        right.load(), wrong.load(), refused.load(), dropped.load(), abandoned.load(), failed.load()));
    if (wrong > 0 || failed > 0 || right == 0) console.fail("not every call was right or cleanly refused");
  }
};

struct Holdings {
  uint64_t memory_mib, descriptors, threads;

  // Measures after a pause, in which the daemon can free what the last calls used.
  static Holdings of(const PrivateDaemon& daemon) {
    std::this_thread::sleep_for(500ms);
    return {daemon.status("VmRSS") >> 10, daemon.descriptors(), daemon.status("Threads")};
  }
};

constexpr size_t kSmallFiles = 500;

std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/')); }

// Every file in the folder holds the start of `data`.
bool walk_is_right(Client& client, const std::string& folder, ByteView data, const Parameters& parameters) {
  size_t right = 0;
  const auto check = [&](const ServerEntry& entry) {
    if (entry.kind == ServerEntry::Kind::kFile &&
        entry.result.digest == hash(data.first(entry.result.size), parameters))
      ++right;
  };
  client.walk_server_folder({folder}, check, parameters);
  return right == kSmallFiles + 1;
}

Bytes tree_of_one(std::string_view name, ByteView content) {
  return hash(Packer().raw(bytes_of("hopsum tree 1\nf")).sized(bytes_of(name)).sized(hash(content)).bytes);
}

// One call of a kind chosen at random.
std::optional<bool> mixed_call(std::mt19937_64& random, Client& client, const Connection& connection, ByteView data,
                               const std::string& path) {
  const ByteView message = data.subspan(random() % 64, random() % (size_t{2} << random() % 25) % (data.size() - 64));
  const Parameters parameters{kAlgorithms[random() % 5]};
  BufferPool& buffers = client.buffers();
  switch (random() % 13) {
    case 0: {
      std::vector<ByteView> items(random() % 500);
      for (ByteView& item : items) item = data.subspan(random() % 4096, random() % 10'000);
      return client.hash_batch(items, parameters).digest == hash_batch(items, parameters);
    }
    case 1:
      return client.hash_server_file(path, parameters).digest == hash(data, parameters);
    case 2: {
      const ByteView digests = data.first(32 * (1 + random() % 5000));
      Bytes twice = copy_of(digests);
      twice.insert(twice.end(), digests.begin(), digests.end());
      return client.find_duplicates(twice, 32).size() == digests.size() / 32;
    }
    case 3: {
      HashStream cancelled(connection, parameters, UINT64_MAX, buffers);
      v1::HashRequest zeros;
      zeros.set_zero_bytes(int64_t{1} << (parameters.algorithm.is_tree() ? 34 : 26));
      cancelled.send(zeros, zeros.zero_bytes());
      cancelled.on_bytes(message);
      return std::nullopt;
    }
    case 4: {
      HashStream stalled(connection, parameters, 0, buffers);
      stalled.on_bytes(message);
      std::this_thread::sleep_for(1ms * (random() % 300));
      return stalled.finish(parameters, {}).first(parameters.length) == hash(message, parameters);
    }
    case 5: {
      const Child killed({sibling("hopsum"), "--server", connection.address, "/dev/urandom"});
      std::this_thread::sleep_for(1ms * (random() % 200));
      return std::nullopt;
    }
    case 6:
      return client.hash_file(path, parameters).digest == hash(data, parameters);
    case 7:
      return walk_is_right(client, folder_of(path), data, parameters);
    case 8: {
      const Child killed({sibling("hopsum"), "--server", connection.address, "--on-server", "-r", folder_of(path)});
      std::this_thread::sleep_for(1ms * (random() % 60));
      return std::nullopt;
    }
    case 9:
      return client.map_server_file(path, std::make_shared<Consumer>()).digest == hash(data);
    case 10:
      return client.hash_server_tree({folder_of(path), {"small-7"}}).digest == tree_of_one("small-7", data.first(7));
    default:
      return client.hash(message, parameters).digest == hash(message, parameters);
  }
}

}  // namespace

void flood(const LoadSettings& settings, cli::Console& console) {
  const PrivateDaemon daemon({"--memory", fmt::format("{}M", settings.memory_mib)});
  const size_t request_size = size_t{settings.request_kib} << 10;
  const Bytes data = random_data(settings.requests * request_size + settings.streams);
  Tally tally{.is_flood = true};
  std::latch all_ready(settings.streams);
  std::list<std::jthread> clients;
  for (unsigned index = 0; index < settings.streams; ++index) {
    clients.emplace_back([&, message = ByteView(data).subspan(index, settings.requests * request_size)] {
      const Connection connection(daemon.address(), {});
      connection.channel->WaitForConnected(std::chrono::system_clock::now() + 30s);
      all_ready.arrive_and_wait();
      tally.count(console, [&] {
        RawCall call(connection, "Hash");
        v1::HashRequest part;
        part.mutable_header();
        call.write(part);
        for (size_t offset = 0; offset < message.size(); offset += request_size) {
          const grpc::Slice payload(&message[offset], request_size, grpc::Slice::STATIC_SLICE);
          call.write(remote::make_request(remote::field_prefix(v1::HashRequest::kDataFieldNumber, request_size),
                                          {&payload, 1}));
        }
        part.mutable_end()->set_total_bytes(static_cast<int64_t>(message.size()));
        call.write(part);
        v1::HashResponse response;
        call.finish_with(response);
        return response.digest() == chars_of(hash(message));
      });
    });
  }
  clients.clear();
  tally.report(console);
  const uint64_t peak = daemon.status("VmHWM") >> 10;
  console.print(fmt::format("peak memory {} MiB, under --memory {}M\n", peak, settings.memory_mib));
  if (settings.judges_memory && peak > settings.memory_mib + kAllowanceMiB)
    console.fail("the daemon went past its memory");
}

void soak(const LoadSettings& settings, cli::Console& console) {
  constexpr int kRounds = 5, kClients = 8;
  const Workspace workspace;
  const Bytes data = random_data(20 << 20);
  const std::string path = workspace.path("file");
  std::ofstream(path) << chars_of(data);
  for (size_t size = 0; size < kSmallFiles; ++size)
    std::ofstream(workspace.path(fmt::format("small-{}", size))) << chars_of(data).substr(0, size);
  const PrivateDaemon daemon({"--memory", fmt::format("{}M", kSoakMemoryMiB), "--root", folder_of(path)});
  Tally tally;
  std::vector<Holdings> footprints;
  for (int round = 0; round < kRounds; ++round) {
    const Clock::time_point end = Clock::now() + 1000ms * settings.seconds / kRounds;
    std::list<std::jthread> clients;
    for (int index = 0; index < kClients; ++index) {
      clients.emplace_back([&, index] {
        std::mt19937_64 random(round * kClients + index);
        Client client({.servers = {daemon.address()}, .streams = index % 4U});
        const Connection connection(daemon.address(), {});
        while (Clock::now() < end)
          tally.count(console, [&] { return mixed_call(random, client, connection, data, path); });
      });
    }
    clients.clear();
    const Holdings now = footprints.emplace_back(Holdings::of(daemon));
    console.print(fmt::format("round {}: {} MiB, {} descriptors, {} threads\n", round + 1, now.memory_mib,
                              now.descriptors, now.threads));
    console.flush();
  }
  tally.report(console);
  // gRPC's own pool of threads grows and shrinks a little with the load.
  const Holdings &first = footprints[0], &last = footprints.back();
  if (last.descriptors > first.descriptors + 2 || last.threads > first.threads + 4 ||
      (settings.judges_memory && last.memory_mib > first.memory_mib + 32)) {
    console.fail("the daemon has grown");
  }
}

void latency(const LoadSettings& settings, cli::Console& console) {
  const PrivateDaemon daemon({});
  const Bytes data = random_data(512 << 20);
  const Bytes huge_digest = hash(data);
  const Clock::time_point end = Clock::now() + 1s * settings.seconds;
  Tally tally;
  std::vector<double> times;
  {
    const std::jthread huge([&] {
      Client client({.servers = {daemon.address()}, .streams = 4});
      while (Clock::now() < end) tally.count(console, [&] { return client.hash(data).digest == huge_digest; });
    });
    Client client({.servers = {daemon.address()}});
    for (const ByteView small = ByteView(data).first(1024); Clock::now() < end; std::this_thread::sleep_for(2ms)) {
      const Clock::time_point start = Clock::now();
      tally.count(console, [&] { return client.hash(small).digest == hash(small); });
      times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
    }
  }
  tally.report(console);
  std::ranges::sort(times);
  console.print(fmt::format("1 KiB beside a huge job: median {:.1f} ms, p99 {:.1f} ms\n", times[times.size() / 2],
                            times[times.size() * 99 / 100]));
}

}  // namespace hopsum::bench
