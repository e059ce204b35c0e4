#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "support/url.h"

namespace hopsum {

// Decides which URLs may be fetched, and keeps their secrets out of the names that jobs work with. Thread-safe.
//
// A URL is fetched only if it lies under a location that the user has named. "Under" means the same scheme, host and
// port, and whole segments of the path.
class UrlRules {
 public:
  // A job calls this on each name in its request, and uses the result from then on. A local name stays as it is. A URL
  // loses its secrets, and all that lies under it may then be fetched.
  std::string take(const std::string& given);
  void take_all(std::vector<std::string>& given);

  // What `name` stands for in `list`, which is a manifest, an index or an image. Throws if the list may not name it.
  //
  // A relative name in a remote list starts at that list's folder, and may lead to anything in it or below. A local
  // name in a local list stays as it is.
  std::string resolve(const std::string& list, const std::string& name);

  // For a daemon, whose clients choose the names. From now on, only what lies under these may be fetched.
  void confine_to(const std::vector<std::string>& roots);

  // What to fetch for a name, with its secrets. Throws if that is not allowed.
  Url target_of(const std::string& name) const;

 private:
  using Locations = std::map<std::string, std::string>;  // each with its NAME:PASSWORD, if any

  std::string keep_secrets(const std::string& url, bool is_listed);
  Url with_secrets(const std::string& name) const;

  mutable std::mutex mutex_;  // guards all below
  Locations named_, folders_of_lists_;
  std::optional<Locations> roots_;
  std::map<std::string, std::string> urls_by_name_;
};

}  // namespace hopsum
