#pragma once

#include <array>

#include "product/results.h"

namespace hopsum::bench {

inline constexpr std::array<const char*, 7> kColumns{"",         "size",       "GB/s",      "spread",
                                                     "CPU-s/GB", "of ceiling", "limited by"};

std::array<std::string, kColumns.size()> cells_of(const Row& row);

// Each section's rows, in the order that the sections first appear, and each contender's together.
std::vector<std::vector<Row>> sections_of(const Results& results);

std::string one_screen(const Results& results);
std::string all_tables(const Results& results);
std::string json_report(const Results& results);
std::string html_report(const Results& results);

}  // namespace hopsum::bench
