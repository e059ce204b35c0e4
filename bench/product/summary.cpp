#include "product/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "support/text.h"

namespace hopsum::bench {
namespace {

constexpr double kLeastFreeShare = 0.85;
constexpr double kWidestSpread = 0.25;

constexpr uint64_t kLargest = 0, kEverySize = 1;  // special values of Job::size
constexpr const char* kItsLimit = "";             // special values of Job::rival
constexpr const char* kFastestPeer = "another program";

struct Job {
  const char *label, *section, *row_name;
  uint64_t size = kLargest;
  std::string_view rival = kItsLimit;  // the name of another row in its section
};

constexpr Job kJobs[] = {
    {"A message, one core", kMessages, kOneThread},
    {"A message, all cores", kMessages, kAllCores},
    {"A batch of items, all cores", kBatches, kAllCores, 1024},
    {"A cached file", kCachedFile, kProgram, kLargest, kFastestPeer},
    {"A cached folder", kCachedFolder, kProgram, kLargest, kFastestPeer},
    {"An uncached file", kUncachedFile, kProgram, kLargest, kFastestPeer},
    {"A folder of uncached files", kUncachedFolder, kProgram, kEverySize, kFastestPeer},
    {"Daemon: a file that it reads", kFile, kOnServer},
    {"Daemon: a file on 8 streams", kOverGrpc, kEightStreams},
    {"Daemon: a file from 20 ms away", kOverDistance, kFar, kLargest, kNear},
    {"Daemon: a batch of items", kBatches, kHashBatch, 1024, kAllCores},
    {"GPU: the leaf kernel", kCeilings, kLeafKernel},
    {"GPU: a message in its memory", kMessages, kFromDevice},
    {"GPU: a model's 291 tensors", kTensors, kFromDevice},
    {"GPU: from pinned memory", kMessages, kFromPinned},
    {"GPU: from ordinary memory", kMessages, kFromPageable},
    {"GPU: a cached file", kFile, kGpu},
    {"GPU: a batch of items", kBatches, kGpu, 4096},
    {"GPU: grouping 32-byte digests", kGrouping, kGpu},
};

std::vector<const Row*> rows_of(const Results& results, const Job& job) {
  std::vector<const Row*> rows;
  for (const Row& row : results.rows) {
    if (!row.measured || row.section != job.section || row.name != job.row_name) continue;
    if (job.size == kLargest || job.size == kEverySize || job.size == row.size) rows.push_back(&row);
  }
  if (job.size == kLargest && !rows.empty()) return {std::ranges::max(rows, {}, &Row::size)};
  return rows;
}

// The fastest other program that did the same job, if any. One that hashes nothing counts only if there is no other.
const Row* fastest_peer(const Results& results, const Row& ours) {
  const auto rank = [](const Row& row) { return std::pair(!row.name.ends_with("nothing"), row.rate); };
  const Row* best = nullptr;
  for (const Row& row : results.rows) {
    if (!row.measured || row.section != ours.section || row.size != ours.size || row.name.starts_with(kProgram))
      continue;
    if (best == nullptr || rank(row) > rank(*best)) best = &row;
  }
  return best;
}

std::optional<std::string> why_untrusted(const Results& results) {
  if (results.free_share < kLeastFreeShare) {
    return fmt::format("the machine is busy. Other work took {:.0f}% of the cores' time.",
                       100 * (1 - results.free_share));
  }
  const std::vector<Headline> headlines = headlines_of(results);
  const size_t wide =
      std::ranges::count_if(headlines, [](const Headline& each) { return each.row->spread() > kWidestSpread; });
  if (2 * wide <= headlines.size()) return std::nullopt;
  return fmt::format("the spread is wide. The samples of {} of the {} jobs differ by over {:.0f}%.", wide,
                     headlines.size(), 100 * kWidestSpread);
}

std::string against_peer(const char* what, const Row& ours, const Row* peer) {
  if (peer == nullptr) return fmt::format("{}: {:.1f} GB/s. No other hashing program is on PATH.", what, ours.rate);
  const bool overlap = ours.slowest <= peer->fastest && peer->slowest <= ours.fastest;
  return fmt::format("{}: {:.2f}x the fastest peer ({}){}.", what, ours.rate / peer->rate, peer->name,
                     overlap ? ", which is within the spread" : "");
}

// Says from what size the row `name` is always faster than all the cores, by more than the noise.
std::optional<std::string> when_gpu_wins(const Results& results, const char* name) {
  std::optional<uint64_t> from;
  double ratio = 0;
  for (const Row* row : rows_of(results, {"", kMessages, name, kEverySize})) {
    const Row* cpu = results.find(kMessages, kAllCores, row->size);
    if (cpu == nullptr) continue;
    ratio = row->rate / cpu->rate;
    from = ratio > 1.1 ? from.value_or(row->size) : std::optional<uint64_t>();
  }
  if (ratio == 0) return std::nullopt;
  return from ? fmt::format("the GPU wins from {}, and is {:.1f}x all cores at the largest size", human_size(*from),
                            ratio)
              : fmt::format("the GPU wins at no size ({:.2f}x all cores at the largest)", ratio);
}

}  // namespace

std::vector<Headline> headlines_of(const Results& results) {
  std::vector<Headline> headlines;
  for (const Job& job : kJobs) {
    for (const Row* row : rows_of(results, job)) {
      const Row* rival =
          job.rival == kFastestPeer ? fastest_peer(results, *row) : results.find(row->section, job.rival, row->size);
      headlines.push_back({job.label, row, rival != nullptr ? Ceiling{rival->name, rival->rate} : row->ceiling});
    }
  }
  return headlines;
}

std::vector<std::string> verdict_of(const Results& results) {
  if (const std::optional<std::string> why = why_untrusted(results)) return {"No verdict: " + *why};
  std::vector<std::string> lines;
  for (const Job& job : kJobs) {
    if (job.rival != kFastestPeer || job.size != kLargest) continue;
    for (const Row* row : rows_of(results, job))
      lines.push_back(against_peer(job.label, *row, fastest_peer(results, *row)));
  }
  if (!results.has_gpu) {
    lines.emplace_back("No GPU was measured, so there is no size from which one wins here.");
    return lines;
  }
  for (const auto& [where, name] : {std::pair{"In ordinary memory, beside the cores", kAuto},
                                    {"In pinned memory", kFromPinned},
                                    {"Already on the GPU", kFromDevice}}) {
    if (const std::optional<std::string> when = when_gpu_wins(results, name))
      lines.push_back(fmt::format("{}: {}.", where, *when));
  }
  return lines;
}

}  // namespace hopsum::bench
