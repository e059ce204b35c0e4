#include "storage/url_rules.h"

#include <algorithm>
#include <filesystem>

#include "hopsum/error.h"
#include "hopsum/remedies.h"
#include "support/ascii.h"

namespace hopsum {
namespace {

// The same for every spelling of the first `size` bytes of the path. An escaped slash divides no segments.
std::string location_at(const Url& url, size_t size) {
  const std::string_view path = std::string_view(url.path).substr(0, size);
  return url.origin() + (url.is_in_bucket() ? std::string(path)
                                            : percent_decoded(replace_all(path, {{"%2F", "%252F"}, {"%2f", "%252F"}})));
}

// With a slash at its end, it is only a folder, and does not hold the file of the same name.
std::string location_of(const Url& url) { return location_at(url, url.path.size()); }

// Whether any server might take `rest` to lead above where it starts. Some decode twice, take a backslash for a slash,
// or ignore what follows a semicolon.
bool may_climb_out(std::string rest) {
  for (int times = 0; times < 3; ++times) rest = percent_decoded(rest);
  if (rest.find("..") == std::string::npos) return false;
  if (rest.find_first_of("\\;") != std::string::npos) return true;
  int depth = 0;
  return std::ranges::any_of(split_words(rest, "/"), [&](std::string_view segment) {
    depth += segment == ".." ? -1 : segment == "." ? 0 : 1;
    return depth < 0;
  });
}

// The NAME:PASSWORD of the innermost location that the URL lies under, or null if there is none.
const std::string* find_location_above(const Url& url, const std::map<std::string, std::string>& locations,
                                       bool is_trusted) {
  for (size_t end = url.path.size(); end != std::string::npos; end = end > 0 ? url.path.rfind('/', end - 1) : end - 1) {
    auto found = locations.find(location_at(url, end + 1));
    if (found == locations.end()) found = locations.find(location_at(url, end));
    if (found != locations.end() && (is_trusted || !may_climb_out(url.path.substr(end)))) return &found->second;
  }
  return nullptr;
}

Error not_named() {
  return {ErrorKind::kPermissionDenied, "it is not fetched, since it is not under a location that was given",
          remedy::kAllowUrl};
}

}  // namespace

std::string UrlRules::take(const std::string& given) {
  if (!is_url(given)) return given;
  const Url url = with_error_prefix(without_secrets(given), [&] { return Url::parse(given); });
  const std::lock_guard lock(mutex_);
  std::string& user = named_[location_of(url)];
  if (!url.user.empty()) user = url.user;
  return url.is_in_bucket() ? given : keep_secrets(given, false);
}

void UrlRules::take_all(std::vector<std::string>& given) {
  for (std::string& name : given) name = take(name);
}

// URLs that differ only in their secrets may be different files, so a number tells their names apart. In a list, such a
// URL always gets one, since the plain name may be in use there.
std::string UrlRules::keep_secrets(const std::string& url, bool is_listed) {
  const std::string plain = without_secrets(url);
  if (is_listed && url.substr(0, url.find('#')) == plain) return url;
  for (size_t number = is_listed ? urls_by_name_.size() + 2 : 1;; number = std::max(number, urls_by_name_.size()) + 1) {
    const std::string name = number == 1 ? plain : plain + '#' + std::to_string(number);
    if (urls_by_name_.try_emplace(name, url).first->second == url) return name;
  }
}

Url UrlRules::with_secrets(const std::string& name) const {
  const auto kept = urls_by_name_.find(name);
  return Url::parse(kept != urls_by_name_.end() ? kept->second : name);
}

std::string UrlRules::resolve(const std::string& list, const std::string& name) {
  if (!is_url(name) && !is_url(list)) return name;
  const std::lock_guard lock(mutex_);
  std::string meant = name;
  if (!is_url(name)) {
    if (name.starts_with('/'))
      throw Error(ErrorKind::kPermissionDenied, "it is a local path, which nothing remote may name");
    Url url = with_secrets(list);
    url.path.erase(url.path.rfind('/') + 1);
    std::string relative = std::filesystem::path(name).lexically_normal();
    const bool stays_inside = !may_climb_out(relative);
    if (stays_inside) folders_of_lists_.try_emplace(location_of(url), url.user);
    for (; relative.starts_with("../") && url.path != "/"; relative.erase(0, 3))
      url.path.erase(url.path.rfind('/', url.path.size() - 2) + 1);
    meant = url.origin() + url.path + (url.is_in_bucket() ? relative : percent_encoded(relative, "/+@:,="));
    if (stays_inside) return meant;
  }
  const Url url = Url::parse(meant);
  if (find_location_above(url, named_, false) == nullptr) throw not_named();
  return url.is_in_bucket() ? meant : keep_secrets(meant, true);
}

void UrlRules::confine_to(const std::vector<std::string>& roots) {
  const std::lock_guard lock(mutex_);
  roots_.emplace();
  for (const std::string& root : roots) roots_->try_emplace(location_of(Url::parse(root)));
}

// A key that a listing gave may hold "..", and is still that of an object under the prefix.
Url UrlRules::target_of(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  Url url = with_secrets(name);
  // A folder's last slash may be left out, but the name then stands for nothing else.
  const Locations& given = roots_ ? *roots_ : named_;
  if (given.contains(location_of(url) + '/') && find_location_above(url, given, false) == nullptr &&
      find_location_above(url, folders_of_lists_, false) == nullptr)
    url.path += '/';
  if (roots_) {
    if (find_location_above(url, *roots_, false) != nullptr) return url;
    throw Error(ErrorKind::kPermissionDenied, "the path is not under any of the daemon's roots");
  }
  const std::string* user = find_location_above(url, named_, url.is_in_bucket());
  if (user == nullptr) user = find_location_above(url, folders_of_lists_, false);
  if (user == nullptr) throw not_named();
  if (url.user.empty()) url.user = *user;
  return url;
}

}  // namespace hopsum
