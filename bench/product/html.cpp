// One page with no scripts and nothing to fetch.
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "product/report.h"
#include "product/summary.h"
#include "support/text.h"

namespace hopsum::bench {
namespace {

constexpr const char* kStyle = R"(
body { font: 15px/1.5 system-ui, sans-serif; max-width: 60em; margin: 2em auto; padding: 0 1em; color: #222; background: #fff }
svg { width: 100%; font-size: 12px } details { overflow-x: auto } summary { cursor: pointer; color: #555 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 13px }
td, th { padding: 1px 10px; text-align: right; border-bottom: 1px solid #eee; white-space: nowrap }
tr > :first-child, tr > :last-child { text-align: left }
.verdict { background: #f1f6fb; border-left: 4px solid #0072b2; padding: .8em 2em })";

// Okabe and Ito's palette, which colour-blind readers can tell apart.
constexpr std::array kColours{"#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00",
                              "#56b4e9", "#000000", "#999999", "#b8a800", "#7a3e00"};

std::string escaped(std::string_view text) {
  return absl::StrReplaceAll(text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}});
}

// Rate against size, both on logarithmic scales.
std::string line_plot(std::vector<Row> rows) {
  std::erase_if(rows, [](const Row& row) { return !row.measured; });
  const auto [smallest, largest] = std::ranges::minmax(rows, {}, &Row::size);
  const auto [slowest, fastest] = std::ranges::minmax(rows, {}, &Row::rate);
  const double low = std::floor(std::log10(slowest.rate)), high = std::log10(fastest.rate) + 0.15;
  const auto x = [&](uint64_t size) {
    return 60 + 620 * std::log2(1.0 * size / smallest.size) / std::log2(1.0 * largest.size / smallest.size);
  };
  const auto y = [&](double rate) { return 280 - 260 * (std::log10(rate) - low) / (high - low); };

  std::string svg = R"(<svg viewBox="0 0 900 310" role="img"><text x="10" y="12">GB/s</text>)";
  for (int decade = static_cast<int>(low); decade < high; ++decade) {
    for (const double step : {1, 2, 5}) {
      const double rate = step * std::pow(10, decade);
      if (std::log10(rate) > high) break;
      svg += fmt::format(
          R"(<path d="M60 {0:.1f}H680" stroke="#e4e4e4"/><text x="52" y="{0:.1f}" dy="4" text-anchor="end">{1:g}</text>)",
          y(rate), rate);
    }
  }
  for (uint64_t size = smallest.size; size <= largest.size; size *= largest.size / smallest.size > 1000      ? 16
                                                                    : largest.size / smallest.size % 10 == 0 ? 10
                                                                                                             : 2) {
    svg += fmt::format(R"(<text x="{:.1f}" y="300" text-anchor="middle">{}</text>)", x(size), human_size(size));
  }
  size_t series = 0;
  for (auto row = rows.begin(); row != rows.end(); ++series) {
    const std::string name = row->name;
    const char* colour = kColours[series % kColours.size()];
    std::string points;
    for (; row != rows.end() && row->name == name; ++row) {
      points += fmt::format("{:.1f},{:.1f} ", x(row->size), y(row->rate));
      svg +=
          fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3" fill="{}"><title>{}, {}: {:.2f} GB/s</title></circle>)",
                      x(row->size), y(row->rate), colour, escaped(name), human_size(row->size), row->rate);
    }
    svg += fmt::format(
        R"(<polyline points="{0}" fill="none" stroke="{1}" stroke-width="2"/><path d="M705 {2}h20" stroke="{1}" stroke-width="3"/>)"
        R"(<text x="732" y="{2}" dy="4">{3}</text>)",
        points, colour, 30 + 20 * series, escaped(name));
  }
  return svg + "</svg>";
}

// A bar for each, with a tick at its ceiling.
std::string bar_plot(const std::vector<Row>& rows) {
  double most = 1e-9;
  for (const Row& row : rows) most = std::max({most, row.rate, row.ceiling.rate});
  std::string svg = fmt::format(R"(<svg viewBox="0 0 900 {}" role="img">)", 24 * rows.size());
  for (size_t index = 0; index < rows.size(); ++index) {
    const Row& row = rows[index];
    const size_t top = 24 * index;
    svg += fmt::format(
        R"(<text x="220" y="{0}" text-anchor="end">{1}</text><rect x="230" y="{2}" width="{3:.1f}" height="16" fill="#0072b2"/>)"
        R"(<text x="890" y="{0}" text-anchor="end">{4}{5}</text>)",
        top + 16, escaped(row.name), top + 4, 560 * row.rate / most, cells_of(row)[2], row.measured ? " GB/s" : "");
    if (row.ceiling.rate > row.rate)
      svg += fmt::format(R"(<path d="M{:.1f} {}v20" stroke="#d55e00" stroke-width="2"/>)",
                         230 + 560 * row.ceiling.rate / most, top + 2);
  }
  return svg + "</svg>";
}

std::string table(const std::vector<Row>& rows) {
  std::string html = "<details><summary>Figures</summary><table><tr>";
  for (const char* column : kColumns) html += fmt::format("<th>{}", column);
  for (const Row& row : rows) {
    html += "\n<tr>";
    for (const std::string& cell : cells_of(row)) html += "<td>" + escaped(cell);
  }
  return html + "</table></details>\n";
}

}  // namespace

std::string html_report(const Results& results) {
  std::string html = fmt::format(
      R"(<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">)"
      "<title>hopsum-bench</title><style>{}</style><h1>Is a GPU worth it here?</h1>\n<p>CPU: {}<br>GPU: {}<ul "
      "class=verdict>",
      kStyle, escaped(results.cpu_name), escaped(results.gpu_name));
  for (const std::string& sentence : verdict_of(results)) html += "<li>" + escaped(sentence);
  html +=
      "</ul><p>Medians after a warm-up, with every hopsum digest checked. An orange tick marks a ceiling measured in "
      "the same run.\n";
  std::vector<std::vector<Row>> sections = sections_of(results);
  std::ranges::rotate(sections, sections.begin() + 1);  // the ceilings go last
  for (const std::vector<Row>& rows : sections) {
    const bool is_series = rows.size() > 1 && rows[0].name == rows[1].name && rows[1].measured;
    html += "<h2>" + escaped(rows[0].section) + "</h2>" + (is_series ? line_plot(rows) : bar_plot(rows)) + table(rows);
  }
  return html;
}

}  // namespace hopsum::bench
