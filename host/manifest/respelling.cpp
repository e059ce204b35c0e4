#include "manifest/respelling.h"

#include <utf8proc.h>

#include <algorithm>

#include "support/ascii.h"
#include "support/url.h"

namespace hopsum {
namespace {

constexpr size_t kMaxKeptFolders = 64;

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](uint8_t byte) { return byte < 0x80; });
}

std::string with_slashes(std::string_view name) { return replace_all(name, {{"\\", "/"}}); }

}  // namespace

std::string composed(const std::string& text) {
  if (is_ascii(text)) return text;
  const std::unique_ptr<uint8_t, decltype(&std::free)> result(utf8proc_NFC(bytes_of(text).data()), std::free);
  return result ? reinterpret_cast<const char*>(result.get()) : text;
}

std::string loose_name(std::string_view name) { return normal_name(composed(with_slashes(trim(name)))); }

std::optional<std::string> Respeller::find_meant(const std::string& name) {
  std::vector<std::string> tried;
  for (const std::string_view trimmed : {std::string_view(name), trim_end(name), trim(name)}) {
    for (const std::string& spelling : {std::string(trimmed), with_slashes(trimmed)}) {
      if (spelling.empty() || is_url(spelling) || std::ranges::count(tried, spelling) > 0) continue;
      tried.push_back(spelling);
      if (spelling != name && storage_.find(spelling)) return spelling;
      if (std::optional<std::string> found = is_ascii(spelling) ? std::nullopt : find_in_any_form(spelling);
          found && *found != name)
        return found;
    }
  }
  return std::nullopt;
}

std::optional<std::string> Respeller::find_in_any_form(const std::string& path) {
  std::vector<std::string> found{path.starts_with('/') ? "/" : ""};
  for (const std::string_view part : split_words(path, "/")) {
    for (const std::string& above : std::exchange(found, {})) {
      const std::string prefix = above.empty() ? "" : with_slash(above);
      if (is_ascii(part)) {
        found.push_back(prefix + std::string(part));
        continue;
      }
      for (auto [name, end] = names_in(prefix + ".").equal_range(composed(std::string(part))); name != end; ++name)
        found.push_back(prefix + name->second);
    }
  }
  std::erase_if(found, [&](const std::string& each) { return !storage_.find(each); });
  if (found.size() > 1)
    throw Error(ErrorKind::kIo, "no file has this name, and several have it in other Unicode normal forms");
  return found.empty() ? std::nullopt : std::optional(found[0]);
}

const std::multimap<std::string, std::string>& Respeller::names_in(const std::string& folder) {
  if (const auto kept = folders_.find(folder); kept != folders_.end()) return kept->second;
  if (folders_.size() == kMaxKeptFolders) folders_.clear();
  std::multimap<std::string, std::string> names;
  if (storage_.is_folder(folder)) {
    storage_.walk(folder, {{.includes = {}, .excludes = {"*"}}}, [&](const WalkEntry& entry) {
      if (entry.kind == WalkEntry::Kind::kUnreadable)
        throw Error(ErrorKind::kIo, "its folder cannot be searched for other Unicode normal forms: " + entry.why);
      if (!is_ascii(entry.relative)) names.emplace(composed(std::string(entry.relative)), entry.relative);
    });
  }
  return folders_[folder] = std::move(names);
}

}  // namespace hopsum
