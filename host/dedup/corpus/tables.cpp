#include "dedup/corpus/tables.h"

#include <algorithm>

#include "support/ascii.h"

namespace hopsum::dedup {
namespace {

struct TableLog {
  std::string_view name, format;
};

// Hudi's partitions may have any name, but each has a file that says what it is.
constexpr TableLog kTableLogs[] = {{"_delta_log", "Delta"},
                                   {".hoodie", "Hudi"},
                                   {".hoodie_partition_metadata", "Hudi"},
                                   {".hoodie_partition_metadata.parquet", "Hudi"},
                                   {"metadata", "Iceberg"}};

// Any dataset may have a folder named metadata.
bool holds_iceberg_metadata(Storage& storage, const std::string& folder) {
  bool has_found = false;
  const Filter numbered_files{{"v[0-9]*.metadata.json*", "[0-9]*-*.metadata.json*"}, {"*/"}};
  storage.walk(folder, {numbered_files}, [&](const WalkEntry& entry) {
    has_found = has_found || entry.kind == WalkEntry::Kind::kFile || entry.kind == WalkEntry::Kind::kLink;
  });
  return has_found;
}

}  // namespace

bool may_be_table_log(std::string_view name) { return std::ranges::count(kTableLogs, name, &TableLog::name) > 0; }

void refuse_table(Storage& storage, const std::string& folder) {
  for (const auto& [name, format] : kTableLogs) {
    const std::string log = with_slash(folder).append(name);
    if (!storage.find(log) || (format == "Iceberg" && !holds_iceberg_metadata(storage, log))) continue;
    refuse(folder + ": it is a table in the " + std::string(format) +
           " format, and reading its files as shards would bring deleted rows back; export it first, as with "
           "spark.read.format('" +
           to_lower(format) + "').load(TABLE).write.parquet(FOLDER)");
  }
}

void refuse_part_of_table(Storage& storage, const std::string& real_folder) {
  for (std::string folder = real_folder;;) {
    const size_t slash = folder.rfind('/');
    if (slash == std::string::npos || (!folder.ends_with("/data") && folder.find('=', slash) == std::string::npos))
      return;
    refuse_table(storage, folder.erase(slash));
  }
}

}  // namespace hopsum::dedup
