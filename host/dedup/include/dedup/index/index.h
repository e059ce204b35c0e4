#pragma once

#include <functional>
#include <optional>

#include "dedup/index/database.h"
#include "hopsum/algorithm.h"
#include "storage/absent_drives.h"

namespace hopsum::dedup {

// Says that this version of the file had this digest. That stays true even when the file changes.
struct IndexRow {
  std::string path;
  Version version;
  bool was_settled;  // so any later change gives another version
  Bytes digest;
};

// The lasting index, as docs/formats.md describes it.
class Index {
 public:
  // Throws, and leaves the file alone, unless it is an index of this version.
  explicit Index(const std::string& path);

  // For one writer at a time. A missing or empty file becomes an index for `parameters`.
  Index(const std::string& path, const Parameters& parameters);

  const std::string& path() const { return database_.path(); }
  const std::string& host() const { return host_; }

  // Nothing if the first run was stopped before it wrote anything.
  const std::optional<Parameters>& parameters() const { return parameters_; }

  // Throws if the index holds digests of another function.
  void check_function(const Parameters& wanted) const;

  // Up to `limit` rows with `from` <= path < `to`, in order.
  std::vector<IndexRow> rows(std::string_view from, std::string_view to, int64_t limit) const;
  void for_each_row(const std::function<void(IndexRow)>& visit) const;

  // Changes wait in memory, so that readers are locked out only while commit runs.
  void put(IndexRow row) { changes_.push_back(std::move(row)); }
  void erase(std::string path) { changes_.push_back({std::move(path), {}, false, {}}); }
  void commit();

  // The folders with `from` <= path < `to`, as the last run saw them. Only a writer may call these.
  AbsentDrives::Folders folders(std::string_view from, std::string_view to) const;
  void replace_folders(std::string_view from, std::string_view to, const AbsentDrives::Folders& folders);

 private:
  void load();

  Descriptor lock_;  // closed after the database, since closing any descriptor of a file drops SQLite's locks on it
  Database database_;
  std::optional<Parameters> parameters_;
  std::string host_;
  std::vector<IndexRow> changes_;
};

}  // namespace hopsum::dedup
