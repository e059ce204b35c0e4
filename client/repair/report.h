#pragma once

#include "common/console_listener.h"
#include "repair/options.h"

namespace hopsum::cli {

// Prints a line for each range or file, and one for the whole.
class RepairReport : public ConsoleListener<RepairListener> {
 public:
  RepairReport(const RepairOptions& options, Console& console) : ConsoleListener(console), options_(options) {}

  void on_event(const RepairEvent& event) override;
  void finish(const RepairTotals& totals);

 private:
  std::string summary_of(const RepairTotals& totals) const;

  const RepairOptions& options_;
  const RepairRequest& asked_ = options_.asked;
};

}  // namespace hopsum::cli
