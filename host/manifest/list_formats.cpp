#include "manifest/list_formats.h"

#include <filesystem>

#include "manifest/folder_lists.h"
#include "manifest/reader.h"
#include "support/ascii.h"
#include "support/text.h"
#include "support/url.h"

namespace hopsum {
namespace {

// Enough to hold whatever comes before a signed list's first line.
constexpr size_t kHeadSize = size_t{64} << 10;

// The one line that is no comment, if there is only one.
std::string_view only_line_of(std::string_view text) {
  std::string_view only;
  for (std::string_view line : split_words(text, "\n")) {
    line = trim(line);
    if (line.empty() || line.starts_with('#')) continue;
    if (!only.empty()) return {};
    only = line;
  }
  return only;
}

// As X.sha256 or X.sha256.txt is for X. It holds HEX, sha256:HEX, or a line that was made from standard input.
std::optional<ListedFile> as_side_file(const OpenList& list) {
  std::filesystem::path path = list.request.path;
  if (is_url(list.request.path)) {
    const Url url = Url::parse(list.request.path);
    path = std::filesystem::path(url.is_in_bucket() ? url.path : percent_decoded(url.path)).filename();
  }
  if (!path.has_extension() || list.head.size() >= kHeadSize / 2) return std::nullopt;
  const auto names_a_function = [](const std::filesystem::path& name) {
    return name.has_extension() && find_algorithm(name.extension().string().substr(1)) != nullptr;
  };
  if (path.extension() == ".txt" && names_a_function(path.stem())) path.replace_extension();
  std::string_view text = only_line_of(list.head), tag;
  for (const std::string_view mark : {":", "(stdin)= "}) {
    const size_t at = text.find(mark);
    if (at != std::string_view::npos) tag = std::exchange(text, text.substr(at + mark.size())).substr(0, at);
  }
  if (text.ends_with("  -") && names_a_function(path)) text.remove_suffix(3);
  const std::optional<Bytes> digest = parse_digest(text);
  if (!digest || (!tag.empty() && find_algorithm(tag) == nullptr)) return std::nullopt;
  const std::string name = path.replace_extension();
  return ListedFile{.name = name == "-" ? "./-" : name, .digests = {{std::string(tag), *digest}}, .line = 1};
}

struct ListFormat {
  const char* folder;  // what it is called, if it is one
  bool (*is_one)(const OpenList&);
  void (*read)(const OpenList&);
};

// The first that fits is taken.
constexpr ListFormat kListFormats[] = {
    {nullptr, is_signed_list, read_signed_list},
    {nullptr, is_hashdeep_list, read_hashdeep_list},
    {nullptr, [](const OpenList& list) { return as_side_file(list).has_value(); },
     [](const OpenList& list) { list.sink.add_file(*as_side_file(list)); }},
    {nullptr, [](const OpenList& /*list*/) { return true; }, read_digest_lines},
    {"a BagIt bag (with a bagit.txt)", [](const OpenList& list) { return is_bag(list.request.path); },
     [](const OpenList& list) { read_bag(list.request.path, list.session, list.sink); }},
    {"a Hugging Face cache (with models--NAME or the like) or a repository or snapshot in one",
     [](const OpenList& list) { return is_hub_cache(list.request.path); },
     [](const OpenList& list) { read_hub_cache(list.request.path, list.session, list.sink); }},
};

}  // namespace

void OpenList::for_each_line(const std::function<bool(std::string_view)>& take) const {
  read_lines(*lines, request.path, request.zero_terminated, take,
             [&](const Error& error) { sink.add_finding({Status::kMalformed, request.path, "", error}); });
}

bool is_folder_list(const std::string& path) {
  std::error_code unknown;
  return path != "-" && !is_url(path) && std::filesystem::is_directory(path, unknown);
}

void read_list(const ListRequest& request, Session& session, ListSink& sink) {
  OpenList list{request, session, sink};
  const bool is_folder = is_folder_list(request.path);
  if (is_url(request.path) && session.server_storage() != nullptr)
    refuse(request.path + ": a list is read here and not by the daemon, so it must be a local file");
  std::optional<LineReader> lines;
  if (!is_folder) {
    list.lines = &lines.emplace(open_lines(request.path, request.zero_terminated, &session.storage()));
    list.head = with_error_prefix(request.path, [&] { return without_byte_order_mark(lines->peek(kHeadSize)); });
  }
  std::string looked_for;
  for (const ListFormat& format : kListFormats) {
    if (is_folder != (format.folder != nullptr)) continue;
    if (format.is_one(list)) return format.read(list);
    if (is_folder) (looked_for += looked_for.empty() ? "" : ", nor ") += format.folder;
  }
  refuse(request.path + ": it is a folder, and is neither " + looked_for, remedy::kList);
}

}  // namespace hopsum
