#pragma once

#include "hopsum/manifest.h"
#include "support/output_file.h"

namespace hopsum {

// The text before and after the digest, in a line of any form but JSON.
struct LineFrame {
  std::string before, after;

  // `shown` is the name after any escaping.
  static LineFrame of(const LineFormat& format, std::string_view tag, const std::string& name,
                      const std::string& shown);
};

// A manifest that is being written. It appears whole or not at all.
class ManifestFile : public OutputFile {
 public:
  explicit ManifestFile(const Output& output);

  // Throws if it would replace a file in those folders that is not a manifest with such lines.
  void check_is_no_data_in(const std::vector<std::string>& folders, LineFormat::Form form, uint64_t length) const;

  void append(std::string_view text);
  void flush();

 private:
  std::string unwritten_;
};

}  // namespace hopsum
