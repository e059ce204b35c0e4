#pragma once

#include "manifest/manifest_file.h"
#include "manifest/tally.h"
#include "storage/storage.h"

namespace hopsum {

// Where a job's digests go: to a manifest, which appears whole or not at all, or without one to the listener.
class ManifestWriter {
 public:
  // For several functions at once, each file gets a tagged line of each, in this `order`.
  ManifestWriter(const std::optional<Output>& output, const LineFormat& format, const HashFunction& function,
                 Tally& tally, const std::vector<Algorithm>& order = {});

  // Null without a manifest.
  OutputFile* file() { return file_ ? &*file_ : nullptr; }

  // These throw if the manifest would replace an input: that file, or a file in those folders that is no manifest.
  void check_is_not(const std::string& input);
  void check_is_no_data_in(const std::vector<std::string>& folders) const;

  void add(const std::string& name, const HashOutput& output);

  // Before the job waits, so that the listener's reader does not wait too.
  void flush();

  // Gives the manifest its name.
  void commit();

  // The same, unless something has failed. `remedy` is for the note that it then gives.
  void commit_if_whole(std::string_view remedy = {});

 private:
  void add_line(const FileDigest& digest);

  LineFormat format_;
  std::vector<OutputPart> parts_;  // empty for one function
  const std::string tag_;
  const uint64_t length_;
  Tally& tally_;
  std::optional<ManifestFile> file_;
};

}  // namespace hopsum
