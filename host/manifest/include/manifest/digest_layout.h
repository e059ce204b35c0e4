#pragma once

#include <deque>
#include <map>

#include "manifest/listed_file.h"
#include "storage/function_policy.h"

namespace hopsum {

// All that a list says of a file's content: its digests one after another, and then its size if that is given.
Bytes claim_of(const ListedFile& file);

// How to check the files that have one combination of digests, in one read.
struct DigestLayout {
  std::shared_ptr<const HashFunction> function;
  std::vector<OutputPart> parts = {};  // where each listed digest lies in that function's output
  bool has_size = false;
  size_t kt128_offset = 0;  // if that was asked for too

  // As `claim_of`, for a file of this size that gave this output.
  Bytes claim_met_by(ByteView output, uint64_t size) const;
};

// The layouts of one list. Each has a number before it is worked out, since that may wait for a guess at the function.
class DigestLayouts {
 public:
  DigestLayouts(CheckPolicy& policy, bool adds_kt128) : policy_(policy), adds_kt128_(adds_kt128) {}

  uint32_t number_of(const ListedFile& file);
  void start_over() { numbers_.clear(); }  // once the policy has changed; the layouts so far stay valid
  size_t size() const { return layouts_.size(); }
  const ListedFile& first_with(uint32_t number) const { return layouts_[number].first; }

  // Throws with the cause if such files cannot be checked.
  const DigestLayout& operator[](uint32_t number);

 private:
  DigestLayout work_out(const ListedFile& file);

  CheckPolicy& policy_;
  const bool adds_kt128_;
  std::deque<std::pair<ListedFile, std::optional<DigestLayout>>> layouts_;
  std::map<std::string, uint32_t> numbers_;
  std::string key_;
};

}  // namespace hopsum
