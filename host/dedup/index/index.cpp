#include "dedup/index/index.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/utsname.h>

#include <filesystem>

namespace hopsum::dedup {
namespace {

constexpr int64_t kApplicationId = 0x686F7073;  // "hops"
constexpr int64_t kSchemaVersion = 1;

constexpr const char* kSchema = R"(
  CREATE TABLE about (algorithm TEXT NOT NULL, customization BLOB NOT NULL, host TEXT NOT NULL);
  CREATE TABLE files (
    path BLOB PRIMARY KEY,
    device INTEGER NOT NULL, inode INTEGER NOT NULL, size INTEGER NOT NULL,
    modified_ns INTEGER NOT NULL, changed_ns INTEGER NOT NULL, settled INTEGER NOT NULL,
    digest BLOB NOT NULL
  ) WITHOUT ROWID;)";

// An index may lack this table until it is next updated.
constexpr const char* kFoldersSchema = R"(
  CREATE TABLE IF NOT EXISTS folders (
    path BLOB PRIMARY KEY,
    device INTEGER NOT NULL, inode INTEGER NOT NULL, size INTEGER NOT NULL,
    modified_ns INTEGER NOT NULL, changed_ns INTEGER NOT NULL
  ) WITHOUT ROWID;)";

// From the five columns that follow the path, in either table.
Version version_in(const Statement& row) {
  const auto number = [&](int column) { return static_cast<uint64_t>(row.integer(column)); };
  return Version({number(1), number(2), number(3), row.integer(4), row.integer(5)});
}

// The first bytes of a file, or nothing if there is none. Anything but a regular file gives "?", which is no header.
std::optional<std::string> start_of(const std::string& path) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) return std::nullopt;
  if (!S_ISREG(status.st_mode)) return "?";
  Bytes start(100);
  start.resize(with_error_prefix(path, [&] { return File::open(path, NameOrigin::kFound)->read_next(start); }));
  return std::string(chars_of(start));
}

// By the header in SQLite's file format: a magic, or zeros until it is synced, and at byte 24 the size of a page.
bool is_rollback_journal(std::string_view start) {
  using namespace std::string_view_literals;
  return start.size() >= 28 && start.substr(24, 4) == "\0\0\x10\0"sv &&
         (start.starts_with("\xD9\xD5\x05\xF9\x20\xA1\x63\xD7") || start.starts_with("\0\0\0\0\0\0\0\0"sv));
}

// SQLite writes over or removes whatever has the name of a database's journal, even if that is no database.
std::string checked_for_sqlite(const std::string& path) {
  std::error_code absent;
  const std::string real = std::filesystem::weakly_canonical(path, absent);
  const std::optional<std::string> header = start_of(real);
  const bool is_new = !header || header->empty();
  if (!is_new && (header->size() < 100 || !header->starts_with("SQLite format 3") || header->substr(68, 4) != "hops"))
    throw Error(ErrorKind::kIo, path + ": it is not a hopsum index");
  const auto in_the_way = [&](const char* suffix) {
    return Error(ErrorKind::kIo,
                 real + suffix + ": it is not the index's, but SQLite needs its name; move it, or rename the index");
  };
  const std::optional<std::string> journal = start_of(real + "-journal");
  if (journal && (!header || !(journal->empty() || is_rollback_journal(*journal)))) throw in_the_way("-journal");
  const bool logs_ahead = !is_new && (*header)[18] == 2;
  if (!logs_ahead && start_of(real + "-wal")) throw in_the_way("-wal");
  return path;
}

Descriptor lock_for_writing(const std::string& path) {
  Descriptor lock(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666));
  if (!lock) throw system_error(errno, path);
  // A byte that SQLite never locks. flock would clash with SQLite's own locks on NFS.
  struct flock first_byte{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = 0, .l_len = 1, .l_pid = 0};
  if (fcntl(lock.get(), F_OFD_SETLK, &first_byte) != 0)
    throw Error(ErrorKind::kIo, path + ": another run is updating it");
  return lock;
}

std::string host_name() {
  utsname name{};
  uname(&name);
  return name.nodename;
}

}  // namespace

Index::Index(const std::string& path) : database_(checked_for_sqlite(path)) { load(); }

Index::Index(const std::string& path, const Parameters& parameters)
    : lock_(lock_for_writing(checked_for_sqlite(path))), database_(path) {
  load();
  if (parameters_) return;
  database_.execute(fmt::format("BEGIN IMMEDIATE; PRAGMA application_id = {}; PRAGMA user_version = {}; {}",
                                kApplicationId, kSchemaVersion, kSchema));
  Statement(database_, "INSERT INTO about VALUES (CAST(? AS TEXT), ?, CAST(? AS TEXT))")
      .with(parameters.algorithm.name, chars_of(parameters.customization), host_name())
      .step();
  database_.execute("COMMIT");
  load();
}

void Index::load() {
  const auto refuse = [&](const std::string& why) { return Error(ErrorKind::kIo, path() + ": " + why); };
  if (database_.integer("PRAGMA page_count") == 0) return;
  if (database_.integer("PRAGMA application_id") != kApplicationId) throw refuse("it is not a hopsum index");
  if (const int64_t version = database_.integer("PRAGMA user_version"); version != kSchemaVersion) {
    throw refuse("it has schema version " + std::to_string(version) + ", which needs a newer hopsum-dedup");
  }
  Statement about(database_, "SELECT algorithm, customization, host FROM about");
  const Algorithm* algorithm = about.step() ? find_algorithm(about.blob(0)) : nullptr;
  if (algorithm == nullptr) throw refuse("it is damaged: it names no algorithm");
  parameters_ = Parameters{*algorithm, algorithm->default_length, copy_of(bytes_of(about.blob(1)))};
  host_ = about.blob(2);
}

void Index::check_function(const Parameters& wanted) const {
  if (!parameters_ || *parameters_ == wanted) return;
  const bool same_algorithm = parameters_->algorithm == wanted.algorithm;
  throw Error(ErrorKind::kIo, fmt::format("{}: its digests are {}, and different functions are never mixed", path(),
                                          same_algorithm ? "with another customization"
                                                         : fmt::format("{}, not {}", parameters_->algorithm.name,
                                                                       wanted.algorithm.name)));
}

std::vector<IndexRow> Index::rows(std::string_view from, std::string_view to, int64_t limit) const {
  std::vector<IndexRow> rows;
  if (!parameters_) return rows;
  Statement query(database_,
                  "SELECT path, device, inode, size, modified_ns, changed_ns, settled, digest FROM files "
                  "WHERE path >= ? AND path < ? ORDER BY path LIMIT ?");
  for (query.with(from, to, limit); query.step();) {
    rows.push_back(
        {std::string(query.blob(0)), version_in(query), query.integer(6) != 0, copy_of(bytes_of(query.blob(7)))});
    const std::string& name = rows.back().path;
    if (!name.starts_with('/') || name < from || (rows.size() > 1 && name <= rows[rows.size() - 2].path))
      throw Error(ErrorKind::kIo, path() + ": it is damaged: its paths are out of order; remove it, and index again");
    if (rows.back().digest.size() != parameters_->length)
      throw Error(ErrorKind::kIo, path() + ": it is damaged: a digest has the wrong length");
  }
  return rows;
}

void Index::for_each_row(const std::function<void(IndexRow)>& visit) const {
  constexpr std::string_view kPastAll = "\xFF\xFF";
  for (std::vector<IndexRow> page = rows("", kPastAll, 4096); !page.empty();) {
    const std::string after = page.back().path + '\0';
    for (IndexRow& row : page) visit(std::move(row));
    page = rows(after, kPastAll, 4096);
  }
}

void Index::commit() {
  if (changes_.empty()) return;
  database_.execute("BEGIN IMMEDIATE");
  Statement put(database_, "INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?)");
  Statement erase(database_, "DELETE FROM files WHERE path = ?");
  for (const IndexRow& row : std::exchange(changes_, {})) {
    const Version::Stamp& of = row.version.stamp();
    (row.digest.empty() ? erase.with(row.path)
                        : put.with(row.path, of.device, of.inode, of.size, of.modified_ns, of.changed_ns,
                                   row.was_settled, chars_of(row.digest)))
        .step();
  }
  Statement(database_, "UPDATE about SET host = CAST(? AS TEXT)").with(host_name()).step();
  database_.execute("COMMIT");
}

AbsentDrives::Folders Index::folders(std::string_view from, std::string_view to) const {
  AbsentDrives::Folders folders;
  if (database_.integer("SELECT count(*) FROM sqlite_master WHERE name = 'folders'") == 0) return folders;
  Statement query(database_, "SELECT * FROM folders WHERE path >= ? AND path < ?");
  for (query.with(from, to); query.step();) folders.emplace_hint(folders.end(), query.blob(0), version_in(query));
  return folders;
}

void Index::replace_folders(std::string_view from, std::string_view to, const AbsentDrives::Folders& folders) {
  database_.execute(std::string("BEGIN IMMEDIATE;") + kFoldersSchema);
  Statement(database_, "DELETE FROM folders WHERE path >= ? AND path < ?").with(from, to).step();
  Statement put(database_, "INSERT OR REPLACE INTO folders VALUES (?, ?, ?, ?, ?, ?)");
  for (const auto& [path, version] : folders) {
    const Version::Stamp& of = version.stamp();
    put.with(path, of.device, of.inode, of.size, of.modified_ns, of.changed_ns).step();
  }
  database_.execute("COMMIT");
}

}  // namespace hopsum::dedup
