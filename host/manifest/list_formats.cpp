#include "manifest/list_formats.h"

#include <filesystem>

#include "manifest/folder_lists.h"
#include "manifest/reader.h"
#include "support/ascii.h"
#include "support/text.h"

namespace hopsum {
namespace {

// Enough to hold whatever comes before a signed list's first line.
constexpr size_t kHeadSize = size_t{64} << 10;

// As X.sha256 is for X.
std::optional<ListedFile> as_side_file(const OpenList& list) {
  const std::filesystem::path path = list.request.path;
  const std::optional<Bytes> digest = list.head.size() < kHeadSize / 2 ? parse_digest(trim(list.head)) : std::nullopt;
  if (!digest || !path.has_extension()) return std::nullopt;
  const std::string name = std::filesystem::path(path).replace_extension();
  return ListedFile{.name = name == "-" ? "./-" : name, .digests = {{"", *digest}}, .line = 1};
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

void read_list(const ListRequest& request, Session& session, ListSink& sink) {
  OpenList list{request, session, sink};
  std::error_code unknown;
  const bool is_folder = request.path != "-" && std::filesystem::is_directory(request.path, unknown);
  std::optional<LineReader> lines;
  if (!is_folder) {
    list.lines = &lines.emplace(open_lines(request.path, request.zero_terminated));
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
