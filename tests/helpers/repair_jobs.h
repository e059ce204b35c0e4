#pragma once

#include <sys/stat.h>

#include "helpers/manifest_jobs.h"
#include "hopsum/repair.h"

namespace hopsum::test {

inline constexpr size_t kLeaf = 8192;

// Runs repairs in the scratch folder.
class RepairTest : public ManifestJobTest, public RepairListener {
 protected:
  // A line for each event, and then "failed" unless it was `ok`.
  std::string told(const RepairRequest& request) {
    Transcript& lines = transcript_ = {};
    try {
      repaired_ = repair(session_, request, *this);
    } catch (const Error& error) {
      repaired_ = {};
      lines.add("error: ", error.what(), error.remedy());
    }
    return lines.text + (repaired_.ok ? "" : "failed");
  }

  void on_event(const RepairEvent& event) override {
    std::string text =
        event.range ? std::to_string(event.range->offset) + '+' + std::to_string(event.range->length) : event.name;
    if (event.error) text = text + ": " + event.error->what();
    transcript_.add(name_of(event.kind) + std::string(": "), text, event.error ? event.error->remedy() : "");
  }
  void on_failure(const std::string& name, const Error& error) override { transcript_.on_failure(name, error); }
  void on_note(const std::string& message, std::string_view remedy) override { transcript_.on_note(message, remedy); }

  void map_of(const std::string& name, const FunctionChoice& function = {}) {
    digest_ = write_map(session_, {{name, {}, function}, {"map", true}}, *this).output.first(32);
  }
  void update(const std::string& folder = "d") {
    ASSERT_THAT(told_by(update_manifest, {.paths = {folder}, .manifest = {"list"}}), Not(HasSubstr("failed")));
  }

  // Changes bytes as a disk does, with no new time.
  void rot(const std::string& name, uint64_t offset, size_t size = 1) {
    const auto time = std::filesystem::last_write_time(name);
    std::string bytes = scratch_.read(name).substr(offset, size);
    for (char& byte : bytes) byte = static_cast<char>(byte + 1 + noise_() % 100);
    scratch_.overwrite(name, offset, bytes_of(bytes));
    std::filesystem::last_write_time(name, time);
  }

  static struct stat status_of(const std::string& name) {
    struct stat status{};
    EXPECT_EQ(lstat(name.c_str(), &status), 0) << name;
    return status;
  }

  // Not EXPECT_EQ, which would print them.
  bool are_same(const std::string& one, const std::string& other) const {
    return std::filesystem::exists(one) && scratch_.read(one) == scratch_.read(other);
  }

  std::vector<std::string> work_files() const {
    std::vector<std::string> names;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(".")) {
      const std::string name = entry.path();
      if (name.find(".hopsum-") != std::string::npos && !name.ends_with("-versions")) names.push_back(name.substr(2));
    }
    return names;
  }

  Transcript transcript_;
  RepairTotals repaired_;
  Bytes digest_;
  std::mt19937 noise_{1};
};

}  // namespace hopsum::test
