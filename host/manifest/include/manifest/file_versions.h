// What `--update` keeps beside a manifest, to know the files that it need not read. docs/formats.md has the format.
#pragma once

#include <functional>

#include "support/records.h"
#include "support/work_file.h"

namespace hopsum {

struct VersionedName {
  std::string_view name;  // a folder's ends in a slash
  Version version;        // unknown for a digest that was found and refused
  ByteView digest;        // empty for a folder
};

// Gives `take` what is sound of it, and says whether it is there and for the function with this fingerprint.
bool read_file_versions(const std::string& manifest, ByteView fingerprint,
                        const std::function<void(const VersionedName&)>& take);

// Replaces it whole. Only the run that holds the manifest's own work file may use one.
class FileVersionsWriter {
 public:
  FileVersionsWriter(const std::string& manifest, ByteView fingerprint);

  void add(const VersionedName& entry);
  void commit();

 private:
  void end_record();

  const std::string manifest_;
  WorkFile work_;
  RecordWriter records_;
  Packer entries_;
};

}  // namespace hopsum
