// Many small messages, and grouping their digests.
#include <fmt/format.h>

#include <algorithm>

#include "gpu/grouping.h"
#include "hopsum/client.h"
#include "hopsum/koala.h"
#include "product/bench.h"

namespace hopsum::bench {
namespace {

std::vector<ByteView> items_of(const Bench& bench, size_t size, size_t total) {
  std::vector<ByteView> items(std::min(total, bench.data.size()) / size);
  for (size_t index = 0; index < items.size(); ++index) items[index] = ByteView(bench.data).subspan(index * size, size);
  return items;
}

Bytes one_at_a_time(std::span<const ByteView> items, const std::function<Bytes(ByteView)>& digest_of) {
  Bytes digests;
  for (const ByteView item : items) {
    const Bytes digest = digest_of(item);
    digests.insert(digests.end(), digest.begin(), digest.end());
  }
  return digests;
}

void measure_keccak(Bench& bench) {
  const PrivateDaemon daemon({});
  bench.daemon = &daemon;
  Client client({.servers = {daemon.address()}});
  const Ceiling cores{fmt::format("{} cores", bench.threads), bench.threads * bench.one_core.rate};
  const auto plain = [](ByteView item) { return hash(item); };
  for (const size_t size : {64, 1024, 4096, 16384}) {
    if (!bench.settings.every_figure && size != 1024 && size != 4096) continue;
    // A GPU needs far more items than a core does to reach its full speed.
    const std::vector<ByteView> few = items_of(bench, size, std::min<size_t>(size << 14, 16 << 20));
    const std::vector<ByteView> many =
        items_of(bench, size,
                 std::min<size_t>(size << 18, bench.has_gpu() ? 1 << 30 : 128 << 20) / (bench.settings.quick ? 8 : 1));
    bench.compare(kBatches, size, few.size() * size, one_at_a_time(few, plain),
                  {{"one at a time", [&] { return one_at_a_time(few, plain); }, {bench.one_core}},
                   {"one core", [&] { return hash_batch(few); }, {bench.one_core}}});
    bench.compare(kBatches, size, many.size() * size, one_at_a_time(many, plain),
                  {{kAllCores, [&] { return bench.all_cores.hash_batch(many).digest; }, {cores}},
                   {kGpu, bench.on_gpu([&] { return bench.gpu->hash_batch(many).digest; }), {bench.pinned_copy}},
                   {kHashBatch,
                    [&] { return client.hash_batch(many).digest; },
                    {{"cores and bus", cores.rate + bench.pinned_copy.rate}}}});
  }
  bench.daemon = nullptr;
}

void measure_koala(Bench& bench) {
  const koala::State initial = koala::initial_string(ByteView(bench.data).first(koala::kKeySize));
  const koala::Prf keyed(initial);
  const auto tag_of = [&](ByteView item) {
    koala::Prf prf = keyed;
    prf.absorb(item);
    return copy_of(prf.tag());
  };
  for (const size_t size : {32, 256}) {
    const std::vector<ByteView> items = items_of(bench, size, 2048 * size);
    bench.compare("Koala", size, items.size() * size, one_at_a_time(items, tag_of),
                  {{"one at a time", [&] { return one_at_a_time(items, tag_of); }},
                   {"bit-sliced", [&] { return koala::tag_batch(initial, items); }}});
  }
}

void measure_grouping(Bench& bench) {
  constexpr size_t kDigestSize = 32;
  for (const size_t count : {1'000'000, 10'000'000, 100'000'000}) {
    const size_t size = count * kDigestSize;
    if (size > bench.data.size()) continue;
    const bool on_host = bench.settings.every_figure && count < 100'000'000;
    // Every tenth digest repeats the one before it.
    const auto owner =
        std::make_shared<Bytes>(copy_of(ByteView(bench.data).first(on_host || bench.has_gpu() ? size : 0)));
    Bytes& digests = *owner;
    std::vector<uint32_t> expected;
    for (uint32_t index = 1; index * kDigestSize < digests.size(); index += 10) {
      std::copy_n(&digests[(index - 1) * kDigestSize], kDigestSize, &digests[index * kDigestSize]);
      expected.insert(expected.end(), {index - 1, index});
    }
    const auto bytes = [](const std::vector<uint32_t>& members) {
      return copy_of({reinterpret_cast<const uint8_t*>(members.data()), 4 * members.size()});
    };
    const auto group = [&](Engine& engine) {
      return bytes(group_digests(engine, digests, kDigestSize, {cuda::gpu_grouping(), nullptr, owner}).members);
    };
    bench.compare(kGrouping, size, size, bytes(expected),
                  {{kAllCores, on_host ? std::function([&] { return group(bench.all_cores); }) : nullptr},
                   {kGpu, bench.on_gpu([&] { return group(*bench.gpu); }), {bench.pinned_copy}}});
  }
}

}  // namespace

void measure_batches(Bench& bench) {
  measure_keccak(bench);
  if (bench.settings.every_figure) measure_koala(bench);
  if (bench.settings.every_figure || bench.has_gpu()) measure_grouping(bench);
}

}  // namespace hopsum::bench
