#pragma once

#include "manifest/digest_layout.h"
#include "manifest/list_formats.h"
#include "manifest/tally.h"

namespace hopsum {

// What scrubs know of one file. Runs are numbered from 1, so that their order does not depend on any clock.
struct ScrubMark {
  // A hash of the file's absolute name and its listed digests. If either changes, nothing is known of the file.
  using Key = std::array<uint8_t, 16>;
  enum class Outcome : uint8_t { kSound, kFailed, kAbsent };
  static constexpr uint64_t kUnknownSize = UINT64_MAX;

  Key key{};
  uint64_t size = kUnknownSize;
  int64_t passed_at = 0;  // when that reading began, in seconds since 1970
  uint32_t passed_run = 0, tried_run = 0;
  Outcome outcome = Outcome::kSound;

  bool is_failing() const { return outcome != Outcome::kSound; }
  bool is_blank() const { return size == kUnknownSize && tried_run == 0; }
};

struct ScrubFile : ScrubMark {
  bool is_git_blob = false, is_exact = false;
  bool is_measured = false;  // by this run, even if that failed
  uint32_t layout = 0, name_size = 0, claim_size = 0;
  uint64_t text_offset = 0;  // of its name, which its claim follows
};

// All of a list, in little memory. A line that is there twice counts once.
class ScrubList : private ListSink {
 public:
  // `admit` gives the number of a file's layout, or nothing to leave it out. It may throw to make the line malformed.
  using Admit = std::function<std::optional<uint32_t>(ListedFile&)>;

  ScrubList(const ListRequest& request, Session& session, Tally& tally, Admit admit);

  std::string_view name_of(const ScrubFile& file) const { return {&text_[file.text_offset], file.name_size}; }
  ByteView claim_of(const ScrubFile& file) const {
    return bytes_of(text_).subspan(file.text_offset + file.name_size, file.claim_size);
  }

  // Null if it is not listed.
  ScrubFile* find(const ScrubMark::Key& key);

  const std::string path;
  const std::string folder;  // where relative names start, with a slash at the end
  std::vector<ScrubFile> files;

 private:
  void add_file(ListedFile file) override;
  void add_finding(Finding finding) override { tally_.add(finding); }
  void fail(const Error& error) override { tally_.fail("", error); }
  void note(const std::string& message) override { tally_.note(message); }

  void make_keys(std::span<ScrubFile> some) const;
  uint32_t& slot_of(const ScrubMark::Key& key);

  Session& session_;
  Tally& tally_;
  const Admit admit_;
  std::string text_;
  std::vector<uint32_t> slots_;  // a hash table of indices in `files`
};

}  // namespace hopsum
