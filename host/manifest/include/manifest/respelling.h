// Names in a list that an editor or another system has spelt differently: with spaces around them, with backslashes for
// slashes, or in another Unicode normal form.
#pragma once

#include <map>

#include "storage/storage.h"

namespace hopsum {

// In Unicode's normal form C. What is not UTF-8 stays as it is.
std::string composed(const std::string& text);

// The same for all spellings of a name.
std::string loose_name(std::string_view name);

class Respeller {
 public:
  explicit Respeller(Storage& storage) : storage_(storage) {}

  // The file that a name which does not exist stands for, if any. Throws if it could be more than one.
  std::optional<std::string> find_meant(const std::string& name);

 private:
  std::optional<std::string> find_in_any_form(const std::string& path);
  const std::multimap<std::string, std::string>& names_in(const std::string& folder);

  Storage& storage_;
  std::map<std::string, std::multimap<std::string, std::string>>
      folders_;  // the latest, each name by its composed form
};

}  // namespace hopsum
