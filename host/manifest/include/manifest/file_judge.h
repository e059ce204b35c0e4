#pragma once

#include "image/image.h"
#include "manifest/digest_layout.h"
#include "manifest/respelling.h"

namespace hopsum {

// Whether the function of a list's untagged digests can be guessed from this line. One that no function fits is
// malformed, and says nothing of the others.
inline bool suits_a_guess(const ListedFile& file, const CheckPolicy& policy) {
  const ListedDigest& first = file.digests[0];
  return first.tag.empty() && (!policy.is_plain() || !algorithms_that_fit(first.digest.size(), "").empty());
}

// Holds what was read of a list's files against what the list says of them.
class FileJudge {
 public:
  struct Verdict {
    Finding finding;    // by the name that the file was found under
    Bytes output = {};  // of the layout's function; empty if the file was not read
  };

  FileJudge(Session& session, const ImageView& view, Caching caching)
      : session_(session), caching_(caching), respelt_(open_queue(session, view, {caching})) {}

  // For every name in the list.
  void note_listed(std::string_view name) { names_.push_back(std::hash<std::string_view>()(name)); }

  FileOutcome hash_git_blob(const std::string& path, const DigestLayout& layout);

  // Unless the name `is_exact`, a missing file is looked for under other spellings.
  Verdict judge(std::string name, const DigestLayout& layout, ByteView claim, bool is_exact, FileOutcome& outcome);

  // At the end. A file that has a line of its own cannot stand in for another name, so these are missing after all.
  std::vector<Finding> respelt_twins();

  Respeller& respeller() { return respeller_; }

 private:
  void try_other_spellings(const std::shared_ptr<const HashFunction>& function, std::string& name,
                           FileOutcome& outcome);

  Session& session_;
  const Caching caching_;
  const std::unique_ptr<FileQueue> respelt_;
  Respeller respeller_{session_.storage()};
  std::vector<size_t> names_;                                  // hashed, to save memory
  std::vector<std::pair<size_t, std::string>> respelt_names_;  // as meant, and as listed
};

}  // namespace hopsum
