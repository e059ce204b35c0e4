// Runs the jobs of hopsum/dedup.h in a scratch folder.
#pragma once

#include "helpers/support.h"
#include "hopsum/dedup.h"

namespace hopsum::test {

using Names = std::vector<std::string>;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

class DedupJobTest : public ::testing::Test, public DedupListener {
 protected:
  DedupJobTest() { std::filesystem::current_path(scratch_.path()); }
  ~DedupJobTest() override { std::filesystem::current_path(folder_before_); }

  void on_failure(const std::string& name, const Error& error) override {
    failures_.push_back(name + ": " + error.what());
    if (after_failure_) std::exchange(after_failure_, nullptr)();
  }
  void on_note(const std::string& message, std::string_view /*remedy*/) override { notes_ += message + "\n"; }
  void on_duplicates(const DuplicateGroup& group) override { groups_.push_back(group); }

  // The paths in each group.
  std::vector<Names> duplicates(const DuplicatesRequest& request) {
    groups_.clear();
    duplicate_totals_ = find_duplicates(session_, request, *this);
    std::vector<Names> paths(groups_.size());
    std::ranges::transform(groups_, paths.begin(), &DuplicateGroup::paths);
    return paths;
  }

  static Names everything_in(const std::string& folder) {
    Names paths;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) paths.push_back(entry.path());
    std::ranges::sort(paths);
    return paths;
  }

  const std::filesystem::path folder_before_ = std::filesystem::current_path();
  Scratch scratch_;
  Session session_{{.engine = {.threads = 3}}};
  Names failures_;
  std::function<void()> after_failure_;  // runs once, so that a test can act in the middle of a job
  std::string notes_;
  std::vector<DuplicateGroup> groups_;
  DuplicateTotals duplicate_totals_;
};

}  // namespace hopsum::test
