// Runs the manifest jobs through the library, and writes down what they report.
#pragma once

#include <thread>

#include "helpers/process.h"
#include "hopsum/manifest.h"

namespace hopsum::test {

// A line for each event. An error is followed by its remedy, in brackets.
class Transcript : public ManifestListener {
 public:
  void on_failure(const std::string& name, const Error& error) override {
    add("failure: " + (name.empty() ? "" : name + ": "), error.what(), error.remedy());
  }
  void on_skipped(const std::string& path, const std::string& /*what*/) override { skipped += path + "\n"; }
  void on_note(const std::string& message, std::string_view remedy) override { add("note: ", message, remedy); }
  void on_copy(const std::string& original, const std::string& copy) override { add("copy: ", original + " " + copy); }
  void on_digest(const FileDigest& digest) override {
    format_line({}, digest, [this](std::string_view piece) { text += piece; });
  }
  void on_finding(const Finding& finding) override {
    if (finding.status == Status::kTrusted) return;
    const std::string name = (finding.old_name.empty() ? "" : finding.old_name + " -> ") + finding.name;
    add(name_of(finding.status) + std::string(": "), finding.error ? name + ": " + finding.error->what() : name,
        finding.error ? finding.error->remedy() : "");
  }

  void add(const std::string& kind, const std::string& message, std::string_view remedy = {}) {
    text += kind + message + (remedy.empty() ? "" : " [" + std::string(remedy) + "]") + "\n";
  }

  std::string text, skipped;
};

// Works in the scratch folder. The shell only makes and changes the data.
class ManifestJobTest : public ProgramTest {
 protected:
  ManifestJobTest() { std::filesystem::current_path(scratch_.path()); }
  ~ManifestJobTest() override { std::filesystem::current_path(former_folder_); }

  // The transcript, which ends in "failed" unless the job was `ok`.
  template <class Request>
  std::string told_by(Totals (*job)(Session&, const Request&, ManifestListener&),
                      const std::type_identity_t<Request>& request) {
    Transcript transcript;
    try {
      totals_ = job(session_, request, transcript);
    } catch (const Error& error) {
      totals_ = {.ok = false};
      transcript.add("error: ", error.what(), error.remedy());
    }
    skipped_ = transcript.skipped;
    return transcript.text + (totals_.ok ? "" : "failed");
  }

  std::string digests_under(const std::string& folder, const Selection& selection = {}) {
    return told_by(hash_files, {.paths = {folder}, .recursive = true, .selection = selection});
  }

  void write_manifest(const std::vector<std::string>& folders, const std::string& path,
                      const Selection& selection = {}) {
    EXPECT_EQ(
        told_by(hash_files, {.paths = folders, .recursive = true, .manifest = {{path, true}}, .selection = selection}),
        "");
  }

  const std::filesystem::path former_folder_ = std::filesystem::current_path();
  Session session_;
  Totals totals_;
  std::string skipped_;
};

inline std::string line_of(std::string_view content, const std::string& name, const Parameters& parameters = {}) {
  return digest_of(content, parameters) + "  " + name + "\n";
}

inline auto fails_and_tells(const std::string& words) {
  return ::testing::AllOf(HasSubstr(words), ::testing::EndsWith("failed"));
}

}  // namespace hopsum::test
