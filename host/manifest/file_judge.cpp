#include "manifest/file_judge.h"

#include <algorithm>

#include "hopsum/hopmac.h"

namespace hopsum {

// Git's header goes before the content for SHA-1 alone, so any other digest takes a hasher of its own. Both get one
// read.
FileOutcome FileJudge::hash_git_blob(const std::string& path, const DigestLayout& layout) {
  struct Absorber : Consumer {
    void on_bytes(ByteView bytes) override {
      for (Hasher& hasher : hashers) hasher.absorb(bytes);
    }
    std::vector<Hasher> hashers;
  };
  try {
    const Opened file = session_.storage().open(path, NameOrigin::kFoundLink, caching_);
    const std::vector<OutputPart> members = members_of(layout.function->parameters().algorithm);
    const auto absorber = std::make_shared<Absorber>();
    for (const OutputPart& member : members) {
      Hasher& hasher = absorber->hashers.emplace_back(member.algorithm);
      if (member.algorithm == kSha1) hasher.absorb(bytes_of("blob " + std::to_string(file.version.size()) + '\0'));
    }
    const uint64_t size = session_.start(file.source, {}, {Product::kBytes, absorber}).wait().size;
    Bytes output(layout.function->parameters().length);
    for (auto hasher = absorber->hashers.begin(); const OutputPart& member : members) {
      hasher->finish();
      hasher++->squeeze(MutableBytes(output).subspan(member.offset, member.length));
    }
    return {{}, HashOutput::of(std::move(output), size, {}), file.version};
  } catch (const Error& error) {
    if (error.ends_the_job()) throw;
    return {error, {}, {}};
  }
}

FileJudge::Verdict FileJudge::judge(std::string name, const DigestLayout& layout, ByteView claim, bool is_exact,
                                    FileOutcome& outcome) {
  const auto is_missing = [&] { return outcome.error && outcome.error->kind() == ErrorKind::kNotFound; };
  if (is_missing() && !is_exact) try_other_spellings(layout.function, name, outcome);
  if (outcome.error)
    return {{is_missing() ? Status::kMissing : Status::kUnreadable, std::move(name), "", outcome.error}};
  Bytes output = outcome.output.first(layout.function->parameters().length);
  const bool is_unchanged = equal_in_constant_time(layout.claim_met_by(output, outcome.output.size), claim);
  return {{is_unchanged ? Status::kUnchanged : Status::kChanged, std::move(name)}, std::move(output)};
}

// Where a name is of no file, but is another spelling of one, that file takes its place.
void FileJudge::try_other_spellings(const std::shared_ptr<const HashFunction>& function, std::string& name,
                                    FileOutcome& outcome) {
  try {
    const std::optional<std::string> meant = respeller_.find_meant(name);
    if (!meant) return;
    respelt_names_.emplace_back(std::hash<std::string>()(*meant), name);
    name = *meant == "-" ? "./-" : *meant;
    respelt_->add({name, NameOrigin::kGiven, function,
                   [&](const std::string& /*name*/, FileOutcome& found) { outcome = std::move(found); }});
    respelt_->finish();
  } catch (const Error& error) {
    if (error.ends_the_job()) throw;
    outcome.error = error;
  }
}

std::vector<Finding> FileJudge::respelt_twins() {
  std::vector<Finding> twins;
  if (respelt_names_.empty()) return twins;
  std::ranges::sort(names_);
  std::ranges::sort(respelt_names_);
  for (auto each = respelt_names_.begin(); each != respelt_names_.end(); ++each) {
    const auto& [meant, listed] = *each;
    const bool is_taken = each != respelt_names_.begin() && each[-1].first == meant && each[-1].second != listed;
    if (is_taken || std::ranges::binary_search(names_, meant))
      twins.push_back({Status::kMissing, listed, "", system_error(ENOENT)});
  }
  return twins;
}

}  // namespace hopsum
