#include "product/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "support/text.h"

namespace hopsum::bench {
namespace {

// The least size from which `name` is ahead of all cores at every size, by more than the noise.
std::string when_it_wins(const Bench& bench, const char* name) {
  std::optional<uint64_t> from;
  double ratio = 0;
  for (const Row& row : bench.rows) {
    const double cpu = bench.rate("KT128", kAllCores, row.size);
    if (row.section != "KT128" || row.name != name || !row.measured || cpu == 0) continue;
    ratio = row.rate / cpu;
    from = ratio > 1.1 ? from.value_or(row.size) : std::optional<uint64_t>();
  }
  return from ? fmt::format("the GPU wins from {}, and is {:.1f}x all cores at the largest size", human_size(*from),
                            ratio)
              : fmt::format("the GPU wins at no size ({:.2f}x all cores at the largest)", ratio);
}

// Beside the fastest other hashing program in its section.
std::string against_peers(const Bench& bench, const Row& ours) {
  const std::string what = ours.section.substr(0, ours.section.find(',')) +
                           (ours.section == kUncachedFolder ? ", files of " : ", ") + human_size(ours.size);
  if (!ours.measured) return what + ": not measured, since it cannot be taken out of the cache.";
  const Row* best = nullptr;
  for (const Row& row : bench.rows) {
    if (row.section != ours.section || row.size != ours.size || row.name.starts_with("hopsum") ||
        row.name.ends_with("nothing"))
      continue;
    if (best == nullptr || row.rate > best->rate) best = &row;
  }
  const std::string ratio =
      best == nullptr ? "" : fmt::format(", {:.2f}x the fastest peer ({})", ours.rate / best->rate, best->name);
  return fmt::format("{}: {:.1f} GB/s{}.", what, ours.rate, ratio);
}

}  // namespace

std::array<std::string, kColumns.size()> cells_of(const Row& row) {
  const std::string size = row.size == 0 ? "" : human_size(row.size);
  if (!row.measured) return {row.name, size, "not measured"};
  const double share = row.ceiling.rate > 0 ? row.rate / row.ceiling.rate : 0;
  // Far below its ceiling, a figure is held back by what each message costs before its bytes do.
  const char* lead = share < 0.5 && row.size < (64 << 20) ? "fixed costs, then " : "";
  return {row.name,
          size,
          fmt::format("{:.{}f}", row.rate, row.rate < 0.1 ? 4 : 2),
          fmt::format("{:.0f}%", 100 * (row.fastest - row.slowest) / row.rate),
          fmt::format("{:.3f}", row.cpu_seconds_per_gb),
          share > 0 ? fmt::format("{:.0f}% of {:.1f}", 100 * share, row.ceiling.rate) : "",
          share > 0 ? lead + row.ceiling.stage : row.ceiling.stage};
}

std::vector<std::vector<Row>> sections_of(const Bench& bench) {
  std::vector<std::vector<Row>> sections;
  for (const Row& row : bench.rows) {
    auto section =
        std::ranges::find(sections, row.section, [](const std::vector<Row>& rows) { return rows[0].section; });
    std::vector<Row>& rows = section == sections.end() ? sections.emplace_back() : *section;
    const auto last =
        std::find_if(rows.rbegin(), rows.rend(), [&](const Row& other) { return other.name == row.name; });
    if (last == rows.rend()) {
      rows.push_back(row);
    } else if (row.measured || last->measured) {
      rows.insert(last.base(), row);
    } else {
      last->size = 0;  // one line says that none of its sizes was measured
    }
  }
  return sections;
}

std::vector<std::string> verdict_of(const Bench& bench) {
  std::vector<std::string> lines;
  for (const Row& ours : bench.rows) {
    if (ours.name == "hopsum") lines.push_back(against_peers(bench, ours));
  }
  if (!bench.has_gpu()) {
    lines.push_back("No GPU was measured, so there is no size from which one wins here (" + bench.gpu_name + ").");
    return lines;
  }
  lines.push_back("For data in ordinary memory, beside the cores: " + when_it_wins(bench, kAuto) + ".");
  lines.push_back("For data in pinned memory: " + when_it_wins(bench, kFromPinned) + ".");
  lines.push_back("For data already on the GPU: " + when_it_wins(bench, kFromDevice) + ".");
  for (const Row& row : bench.rows) {
    if (row.section == kTensors && row.name == kFromDevice)
      lines.push_back(fmt::format("{} on the GPU: {:.0f} GB/s, {:.1f}x all cores.", kTensors, row.rate,
                                  row.rate / bench.rate(kTensors, kAllCores, row.size)));
  }
  return lines;
}

std::string text_report(const Bench& bench) {
  std::string text = fmt::format("hopsum {}\nCPU: {}\nGPU: {}\n", HOPSUM_VERSION, bench.cpu_name, bench.gpu_name);
  text += "\nVerdict\n";
  for (const std::string& sentence : verdict_of(bench)) text += "  " + sentence + "\n";
  const auto line = [&](const auto& cells, std::string_view first) {
    text += fmt::format("{:<34}{:>10}{:>14}{:>8}{:>10}{:>15}  {}", first, cells[1], cells[2], cells[3], cells[4],
                        cells[5], cells[6]);
    text.erase(text.find_last_not_of(' ') + 1).push_back('\n');
  };
  for (const std::vector<Row>& rows : sections_of(bench)) {
    text += '\n';
    line(kColumns, rows[0].section);
    for (const Row& row : rows) line(cells_of(row), "  " + row.name);
  }
  return text;
}

std::string json_report(const Bench& bench) {
  nlohmann::ordered_json report{{"version", HOPSUM_VERSION},
                                {"cpu", bench.cpu_name},
                                {"gpu", bench.gpu_name},
                                {"quick", bench.settings.quick},
                                {"verdict", verdict_of(bench)}};
  for (const Row& row : bench.rows) {
    auto& entry = report["rows"].emplace_back();
    entry = {{"section", row.section},
             {"name", row.name},
             {"size_bytes", row.size},
             {"status", row.measured ? "measured" : "not measured"}};
    if (row.measured)
      entry.update({{"gb_per_s", row.rate},
                    {"slowest", row.slowest},
                    {"fastest", row.fastest},
                    {"cpu_seconds_per_gb", row.cpu_seconds_per_gb}});
    if (row.ceiling.rate > 0)
      entry.update({{"ceiling_gb_per_s", row.ceiling.rate}, {"limited_by", cells_of(row).back()}});
  }
  return report.dump(1) + "\n";
}

}  // namespace hopsum::bench
