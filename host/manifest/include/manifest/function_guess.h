#pragma once

#include <map>

#include "image/image.h"

namespace hopsum {

// Finds which function untagged digests are of, by hashing a few of the files with all that fit.
class FunctionGuess {
 public:
  // How many files are worth giving to one `try_files`.
  static constexpr size_t kFilesAtOnce = 64;

  // Whether this is the digest that is listed for the file with this index.
  using IsListed = std::function<bool(size_t index, ByteView digest)>;

  struct Settings {
    std::vector<Algorithm> candidates;  // the likeliest first
    size_t digest_size;
    ImageView view = {};
    Caching caching = Caching::kAuto;
  };

  FunctionGuess(Session& session, Settings settings);

  bool is_settled() const { return is_settled_; }
  const Algorithm& likeliest() const { return settings_.candidates[0]; }

  // Stops when a file matches, which settles the guess. Small files go first. What cannot be read is passed over.
  void try_files(const std::vector<std::string>& paths, const IsListed& is_listed, bool only_regular = false);

  // What `function` gives for a file that the last `try_files` read, so that it is not read again.
  std::optional<FileOutcome> take(const std::string& path, const HashFunction& function);

 private:
  struct Hashed {
    uint64_t size = 0;
    std::map<uint8_t, Bytes> digests;  // by the algorithms' ids
  };

  void hash_with(std::span<const Algorithm> algorithms, std::span<const size_t> indices,
                 const std::vector<std::string>& paths, const IsListed& is_listed);

  Session& session_;
  Settings settings_;
  bool is_settled_ = settings_.candidates.size() == 1;
  size_t batch_size_ = 1;  // doubles while nothing matches
  std::map<std::string, Hashed> hashed_;
};

}  // namespace hopsum
