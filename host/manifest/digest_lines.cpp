// Lists of lines as coreutils, BSD and OpenSSL write them, alone or in a PGP cleartext signature (RFC 9580, section 7).
#include <algorithm>
#include <deque>
#include <filesystem>

#include "manifest/list_formats.h"
#include "manifest/reader.h"
#include "storage/function_policy.h"
#include "support/ascii.h"

namespace hopsum {
namespace {

constexpr std::string_view kSignedStart = "-----BEGIN PGP SIGNED MESSAGE-----",
                           kSignedEnd = "-----BEGIN PGP SIGNATURE-----";

// A pipe cannot be read ahead, to see whether its lines need holding.
constexpr size_t kMostHeldOfAPipe = 200'000;

bool is_digest_line(std::string_view line) try {
  const std::optional<ManifestLine> parsed = parse_manifest_line(line, false);
  return parsed && parsed->digest.size() >= kMd5.default_length;
} catch (const Error&) {
  return false;
}

// Joins each file's lines of several functions, so that it is read once. To join lines that lie apart, it must hold all
// of the list.
class LineJoiner {
 public:
  LineJoiner(const OpenList& list, size_t most_held) : list_(list), most_held_(most_held) {}

  // False for a blank line or a comment.
  bool add(std::string_view text) {
    std::optional<ManifestLine> line;
    try {
      line = parse_manifest_line(text, list_.request.zero_terminated);
    } catch (const Error&) {
      if (most_held_ == 1) flush();  // which keeps the report in the order of the lines
      throw;
    }
    if (!line) return false;
    if (held_.size() >= most_held_ && held_.back().name != line->name) flush();
    held_.push_back({std::move(line->name), {{std::move(line->tag), std::move(line->digest)}}});
    held_.back().line = list_.lines->line_number();
    return true;
  }

  void flush() {
    if (held_.size() > 1 && list_.request.joins_digests) join();
    for (ListedFile& file : held_) {
      if (!file.digests.empty()) list_.sink.add_file(std::move(file));
    }
    held_.clear();
  }

 private:
  // Moves each digest to its file's first line.
  void join() {
    std::vector<ListedFile*> by_name;
    for (ListedFile& file : held_) {
      const ListedDigest& digest = file.digests[0];
      if (!digest.tag.empty() && digest.digest.size() <= kLengthAmongSeveral) by_name.push_back(&file);
    }
    const auto is_lacking = [](const ListedFile* file) {
      return find_tagged_algorithm(file->digests[0].tag) == nullptr;
    };
    std::ranges::stable_partition(by_name, std::not_fn(is_lacking));
    std::ranges::stable_sort(by_name, {}, &ListedFile::name);
    for (ListedFile* first = nullptr; ListedFile* file : by_name) {
      if (first == nullptr || first->name != file->name) {
        first = is_lacking(file) ? nullptr : file;
      } else if (is_lacking(file)) {
        if (list_.request.has_chosen_function) leave_out(*file);
      } else if (first->digests.size() < kAlgorithms.size()) {
        first->digests.push_back(std::move(file->digests[0]));
        file->digests.clear();
      }
    }
  }

  void leave_out(ListedFile& file) {
    if (!std::exchange(has_left_out_, true))
      list_.sink.note(list_.request.path + ": its digests of functions that hopsum lacks are not checked");
    file.digests.clear();
  }

  const OpenList& list_;
  const size_t most_held_;
  bool has_left_out_ = false;
  std::deque<ListedFile> held_;
};

// All, if the list has several tags and not every file has them all on neighbouring lines.
size_t lines_to_hold(const OpenList& list) {
  const std::string& path = list.request.path;
  const bool has_tags =
      list.head.find(") = ") != std::string_view::npos || list.head.find(")= ") != std::string_view::npos;
  if (!list.request.joins_digests || !has_tags) return 1;
  if (std::error_code unknown; path == "-" || !std::filesystem::is_regular_file(path, unknown)) return kMostHeldOfAPipe;
  std::string name, tags, first_tags;
  bool is_scattered = false;
  const auto end_file = [&] {
    if (first_tags.empty()) first_tags = tags;
    is_scattered = is_scattered || std::exchange(tags, {}) != first_tags;
  };
  const auto add = [&](ManifestLine line) {
    list.session.check_not_cancelled();
    if (line.name != name) end_file();
    name = std::move(line.name);
    tags.append(line.tag) += ' ';
  };
  read_manifest(path, list.request.zero_terminated, add, [](const Error& /*the real reading reports it*/) {});
  end_file();
  return is_scattered ? SIZE_MAX : 1;
}

}  // namespace

void read_digest_lines(const OpenList& list) {
  LineJoiner joiner(list, lines_to_hold(list));
  list.for_each_line(std::bind_front(&LineJoiner::add, &joiner));
  joiner.flush();
}

bool is_signed_list(const OpenList& list) {
  const size_t start = list.head.find(kSignedStart);
  return start != std::string_view::npos && list.head.find('\n', start) != std::string_view::npos &&
         (start == 0 || list.head[start - 1] == '\n');
}

void read_signed_list(const OpenList& list) {
  const std::string& path = list.request.path;
  list.sink.note(path + ": its PGP signature was not checked");
  enum class Part { kBefore, kHeaders, kSigned, kAfter } part = Part::kBefore;
  LineJoiner joiner(list, SIZE_MAX);
  bool has_unsigned_digests = false;
  list.for_each_line([&](std::string_view line) {
    take_prefix(line, "\xEF\xBB\xBF");
    line = trim_end(line);  // which the signature does not cover
    if (line == kSignedStart && part != Part::kBefore) refuse("a second signed message starts here");
    if (part == Part::kSigned && line != kSignedEnd) {
      take_prefix(line, "- ");
      return joiner.add(line);
    }
    if (part == Part::kBefore && line == kSignedStart) {
      part = Part::kHeaders;
    } else if (part == Part::kHeaders && line.empty()) {
      part = Part::kSigned;
    } else if (part == Part::kHeaders && line.find(": ") == std::string_view::npos) {
      refuse("it is no header, and no blank line has started the signed part");
    } else if (part == Part::kSigned) {
      part = Part::kAfter;
    } else if (is_digest_line(line) && !std::exchange(has_unsigned_digests, true)) {
      list.sink.note(path + ": it has digests outside its signed part, which are not checked");
    }
    return false;
  });
  joiner.flush();
  if (part != Part::kAfter)
    list.sink.fail({ErrorKind::kInvalidArgument, path + ": it is cut short, before its signature"});
}

}  // namespace hopsum
