#pragma once

#include "manifest/root.h"

namespace hopsum::mend {

// Where one source would have a file.
struct SourceFile {
  std::string path;
  size_t depth;  // how many of the folders above it lie within the source
};

// Finds the listed files in the sources, each by its own root as an audit does.
class SourceFolders {
 public:
  // `wanted` holds indices of the listed files. Throws unless one of the sources is a folder.
  SourceFolders(Storage& storage, const std::vector<std::string>& sources, const ListedFiles& listed,
                const std::vector<size_t>& wanted, Listener& listener);

  std::vector<SourceFile> copies_of(size_t index) const;

 private:
  void add(const std::string& source, const ListedFiles& listed, const std::vector<size_t>& wanted);

  Storage& storage_;
  std::map<size_t, std::vector<SourceFile>> copies_;
};

}  // namespace hopsum::mend
