#include "image/change_list.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "support/ascii.h"
#include "support/line_reader.h"
#include "support/text.h"

namespace hopsum {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxListSize = size_t{1} << 30;

[[noreturn]] void refuse_allocation_map() {
  refuse("it is an allocation map, which says nothing of change; ask nbdinfo for --map=qemu:dirty-bitmap:NAME");
}

class Changes {
 public:
  explicit Changes(uint64_t disk_size) : disk_size_(disk_size) {}

  // `state` is what nbdinfo calls the range.
  void add(ByteRange range, std::string_view state) {
    for (const char* allocation : {"data", "hole", "zero", "absent", "local", "backing", "allocated", "unallocated"}) {
      if (state.starts_with(allocation)) refuse_allocation_map();
    }
    if (state != "dirty" && state != "clean") refuse(fmt::format("{:.40} is neither dirty nor clean", state));
    is_empty_ = false;
    if (range.length == 0) return;
    if (range.offset >= disk_size_) {
      refuse(fmt::format("offset {} is past the end of both the image and the map; is the list of another disk?",
                         range.offset));
    }
    extend(state == "dirty" ? dirty_ : clean_, {range.offset, std::min(range.length, disk_size_ - range.offset)});
  }

  std::vector<ByteRange> finish() {
    // A command that failed leaves an empty list, or only its heading.
    if (is_empty_) refuse("it is empty, or has only comments; if nothing has changed, say so with the line 0 0");
    // A bitmap names its clean ranges too. What it leaves out, as when it was cut short, is not known to be clean.
    if (!clean_.empty()) std::ranges::copy(without({{0, disk_size_}}, merged(clean_)), std::back_inserter(dirty_));
    return merged(std::move(dirty_));
  }

 private:
  const uint64_t disk_size_;
  std::vector<ByteRange> dirty_, clean_;
  bool is_empty_ = true;
};

void add_entry(const Json& entry, Changes& changes) {
  if (entry.contains("start") && entry.contains("data")) refuse_allocation_map();  // from qemu-img map
  const auto has_number = [&](const char* key) { return entry.contains(key) && entry[key].is_number_unsigned(); };
  if (!has_number("offset") || !has_number("length") || !entry.contains("description") ||
      !entry["description"].is_string())
    refuse("an entry lacks the offset, length or description that nbdinfo --map --json gives");
  changes.add({entry["offset"].get<uint64_t>(), entry["length"].get<uint64_t>()},
              entry["description"].get_ref<const std::string&>());
}

// Each entry is dropped as soon as it has been read.
void add_json(std::string_view text, Changes& changes) {
  const auto on_event = [&](int depth, Json::parse_event_t event, Json& parsed) {
    using Event = Json::parse_event_t;
    if (depth > 2 || (depth == 0 && event == Event::object_start) ||
        (depth == 1 && (event == Event::value || event == Event::array_start)))
      refuse("it is not the list of ranges that nbdinfo --map --json gives");
    if (depth != 1 || event != Event::object_end) return true;
    add_entry(parsed, changes);
    return false;
  };
  try {
    const Json emptied = Json::parse(text, on_event);
  } catch (const Json::exception& error) {
    refuse(fmt::format("it is not valid JSON: {:.200}", error.what()));
  }
}

std::optional<uint64_t> parse_number(std::string_view word) {
  return parse_unsigned(word, word.starts_with("0x") ? 16 : 10);
}

void add_line(std::string_view line, Changes& changes) {
  line = trim(line);
  if (line.find('\r') != std::string_view::npos)
    refuse("it has a carriage return inside; lines must end in LF or CRLF");
  const std::vector<std::string_view> words = split_words(line.substr(0, line.find('#')), " \t");
  if (words.empty()) return;
  if (words[0] == "Offset" && line.find("Mapped to") != std::string_view::npos) refuse_allocation_map();
  const std::optional<uint64_t> offset = parse_number(words[0]),
                                length = parse_number(words.size() > 1 ? words[1] : "");
  if (!offset || !length || words.size() == 3) refuse("it is not OFFSET LENGTH, in bytes");
  changes.add({*offset, *length}, words.size() == 2 ? "dirty" : words[3]);
}

}  // namespace

std::vector<ByteRange> read_change_list(const std::string& path, uint64_t disk_size) {
  return with_error_prefix(path, [&] {
    const Bytes bytes = read_whole(*open_input(path), kMaxListSize);
    const std::string_view text = without_byte_order_mark(chars_of(bytes)), start = trim_start(text);
    Changes changes(disk_size);
    if (start.starts_with('[') || start.starts_with('{')) {
      add_json(text, changes);
    } else {
      uint64_t number = 0;
      for (size_t begin = 0, end = 0; begin < text.size(); begin = end + 1) {
        end = std::min(text.find('\n', begin), text.size());
        with_error_prefix("line " + std::to_string(++number),
                          [&] { add_line(text.substr(begin, end - begin), changes); });
      }
    }
    return changes.finish();
  });
}

}  // namespace hopsum
