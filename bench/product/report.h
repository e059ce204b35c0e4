#pragma once

#include <array>

#include "product/bench.h"

namespace hopsum::bench {

inline constexpr std::array<const char*, 7> kColumns{"",         "size",       "GB/s",      "spread",
                                                     "CPU-s/GB", "of ceiling", "limited by"};

std::array<std::string, kColumns.size()> cells_of(const Row& row);

// Each section's rows, in the order that the sections first appear, and each contender's together.
std::vector<std::vector<Row>> sections_of(const Bench& bench);

std::vector<std::string> verdict_of(const Bench& bench);

std::string text_report(const Bench& bench);
std::string json_report(const Bench& bench);
std::string html_report(const Bench& bench);

}  // namespace hopsum::bench
