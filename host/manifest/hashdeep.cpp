// hashdeep's lists: two lines of header that name the columns, and then a row of values and a name for each file.
#include <algorithm>

#include "manifest/list_formats.h"
#include "support/ascii.h"
#include "support/text.h"

namespace hopsum {
namespace {

constexpr std::string_view kHashdeepStart = "%%%% hashdeep-1.0";

// Those between the size and the name.
std::vector<std::string> columns_in(std::string_view header, const OpenList& list) {
  const std::string lower = to_lower(header);
  const std::vector<std::string_view> names = split_words(lower, ", ");
  if (names.size() < 3 || names.front() != "size" || names.back() != "filename")
    refuse("its columns do not start with size and end with filename");
  std::vector<std::string> columns(names.begin() + 1, names.end() - 1);
  for (std::string& column : columns) {
    if (find_algorithm(column) == nullptr)
      list.sink.note(list.request.path + ": its " + std::exchange(column, {}).substr(0, 40) +
                     " digests are not checked, since hopsum lacks that function");
  }
  return columns;
}

ListedFile file_in(std::string_view row, const std::vector<std::string>& columns) {
  // The name comes last, and may hold commas.
  const auto next_value = [&] {
    const size_t comma = row.find(',');
    if (comma == std::string_view::npos) refuse("it has fewer values than the header has columns");
    return trim(std::exchange(row, row.substr(comma + 1)).substr(0, comma));
  };
  ListedFile file{.name = "", .digests = {}, .size = parse_unsigned(next_value())};
  if (!file.size) refuse("its size is not a number");
  for (const std::string& column : columns) {
    std::optional<Bytes> digest = from_hex(next_value());
    if (!digest || digest->empty()) refuse("a digest is not an even number of hex digits");
    if (!column.empty()) file.digests.push_back({column, std::move(*digest)});
  }
  if (file.digests.empty()) refuse("it has no digest of a function that hopsum computes");
  if (row.empty() || row.find_first_of(std::string_view("\r\0", 2)) != std::string_view::npos)
    refuse("its name is empty, or has a carriage return or a zero byte");
  file.name = row == "-" ? "./-" : row;
  return file;
}

}  // namespace

bool is_hashdeep_list(const OpenList& list) {
  return to_lower(trim_start(list.head).substr(0, kHashdeepStart.size())) == kHashdeepStart &&
         list.head.find('\n') != std::string_view::npos;
}

void read_hashdeep_list(const OpenList& list) {
  std::vector<std::string> columns;
  list.for_each_line([&](std::string_view line) {
    take_prefix(line, "\xEF\xBB\xBF");
    while (line.ends_with('\r')) line.remove_suffix(1);
    line = trim_start(line);
    if (line.empty() || line.starts_with('#')) return false;
    // Lists get joined with cat, so a header may come again.
    if (line.starts_with("%%%%")) {
      columns.clear();
      if (to_lower(trim(line)) != kHashdeepStart) columns = columns_in(trim(line.substr(4)), list);
      return false;
    }
    ListedFile file = file_in(line, columns);
    file.line = list.lines->line_number();
    list.sink.add_file(std::move(file));
    return true;
  });
}

}  // namespace hopsum
