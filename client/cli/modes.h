#pragma once

#include "cli/options.h"

namespace hopsum::cli {

// One thing that hopsum can be asked to do. Options are written by their long names, with spaces between them.
struct Mode {
  enum class Files { kNone, kOne, kTwo, kAny };

  std::string_view chosen_by;             // all of these are given; the mode is named after them
  std::array<std::string_view, 5> takes;  // beside those
  Files files;
  void (*run)(const Options&, Console&);
  std::string_view needs = {};  // each of these must be given too

  bool takes_option(std::string_view option) const;
};

// The first mode that the options choose. Throws a usage error that names it, if any option would have no effect.
const Mode& choose_mode(const CLI::App& app, const Options& options);

}  // namespace hopsum::cli
