#pragma once

#include "cli/options.h"
#include "common/console_listener.h"

namespace hopsum::cli {

// Prints a job's events, and then its totals.
class Report : public ConsoleListener<ManifestListener> {
 public:
  enum class Style {
    kDigests,      // and NAME: OK, for an expected one
    kVerdicts,     // NAME: OK, and coreutils' warnings at the end
    kDifferences,  // changed: NAME
    kUpdate,       // the same, with other totals
  };

  Report(const Options& options, Console& console, Style style = Style::kDigests);

  void on_failure(const std::string& name, const Error& error) override;
  void on_skipped(const std::string& path, const std::string& what) override;
  void on_note(const std::string& message, std::string_view remedy) override;
  void on_digest(const FileDigest& digest) override { print_digest(digest, {}); }
  void on_finding(const Finding& finding) override;
  void on_copy(const std::string& original, const std::string& copy) override;

  void print_digest(const FileDigest& digest, std::span<const std::pair<const char*, uint64_t>> counts);

  // Also sets the exit status.
  void finish(const Totals& totals);

 private:
  void print_verdict(const Finding& finding);
  void print_difference(const Finding& finding);
  void print_store_totals(const Totals& totals);
  void print_functions(const Totals& totals);

  const Options& options_;
  const Style style_;
  LineFormat format_ = options_.line_format();
};

}  // namespace hopsum::cli
