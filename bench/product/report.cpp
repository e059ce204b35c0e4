#include "product/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "product/summary.h"
#include "support/text.h"

namespace hopsum::bench {
namespace {

std::string rate_text(double rate) { return fmt::format("{:.{}f}", rate, rate < 0.1 ? 4 : 2); }
std::string spread_text(const Row& row) { return fmt::format("{:.0f}%", 100 * row.spread()); }

void add_line(std::string& text, const std::string& line) {
  text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
}

}  // namespace

std::array<std::string, kColumns.size()> cells_of(const Row& row) {
  const std::string size = row.size == 0 ? "" : human_size(row.size);
  if (!row.measured) return {row.name, size, "not measured"};
  const double share = row.ceiling.rate > 0 ? row.rate / row.ceiling.rate : 0;
  std::array<std::string, kColumns.size()> cells{row.name, size, rate_text(row.rate), spread_text(row),
                                                 fmt::format("{:.3f}", row.cpu_seconds_per_gb)};
  if (share > 1) {  // other work must have slowed the ceiling's measurement
    cells[6] = fmt::format("unknown: {} gave only {:.1f}", row.ceiling.stage, row.ceiling.rate);
  } else if (share > 0) {
    cells[5] = fmt::format("{:.0f}% of {:.1f}", 100 * share, row.ceiling.rate);
    // A small input that is far below its ceiling is limited by the fixed cost of each message.
    cells[6] = (share < 0.5 && row.size < (64 << 20) ? "fixed costs, then " : "") + row.ceiling.stage;
  }
  return cells;
}

std::vector<std::vector<Row>> sections_of(const Results& results) {
  std::vector<std::vector<Row>> sections;
  for (const Row& row : results.rows) {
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

std::string one_screen(const Results& results) {
  std::string text = fmt::format("hopsum {}\nCPU: {}\nGPU: {}\n\n", HOPSUM_VERSION, results.cpu_name, results.gpu_name);
  for (const std::string& sentence : verdict_of(results)) add_line(text, sentence);
  static constexpr auto kLayout = "{:<31}{:>10}{:>9}{:>8}{:>8}  {}";
  add_line(text, "\n" + fmt::format(kLayout, "KT128", "size", "GB/s", "spread", "ratio", "to this peer or limit"));
  for (const auto& [job, row, against] : headlines_of(results)) {
    const bool has_ratio = against.rate > 0;
    add_line(text, fmt::format(kLayout, job, human_size(row->size), rate_text(row->rate), spread_text(*row),
                               has_ratio ? fmt::format("{:.2f}x", row->rate / against.rate) : "",
                               has_ratio ? against.stage + ": " + rate_text(against.rate) : ""));
  }
  return text;
}

std::string all_tables(const Results& results) {
  std::string text;
  const auto line = [&](const auto& cells, std::string_view first) {
    add_line(text, fmt::format("{:<40}{:>10}{:>14}{:>8}{:>10}{:>15}  {}", first, cells[1], cells[2], cells[3], cells[4],
                               cells[5], cells[6]));
  };
  for (const std::vector<Row>& rows : sections_of(results)) {
    text += '\n';
    line(kColumns, rows[0].section);
    for (const Row& row : rows) line(cells_of(row), "  " + row.name);
  }
  return text;
}

std::string json_report(const Results& results) {
  nlohmann::ordered_json report{{"version", HOPSUM_VERSION},
                                {"cpu", results.cpu_name},
                                {"gpu", results.gpu_name},
                                {"quick", results.quick},
                                {"free_share_of_cores", results.free_share},
                                {"verdict", verdict_of(results)}};
  for (const Row& row : results.rows) {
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
    if (row.ceiling.rate >= row.rate && row.measured)
      entry.update({{"ceiling_gb_per_s", row.ceiling.rate}, {"limited_by", cells_of(row).back()}});
  }
  return report.dump(1) + "\n";
}

}  // namespace hopsum::bench
