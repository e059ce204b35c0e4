#include "dedup/index.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/utsname.h>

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

Descriptor lock_for_writing(const std::string& path) {
  Descriptor lock(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666));
  if (!lock) throw system_error(errno, path);
  struct stat status{};
  check_system(fstat(lock.get(), &status));
  // SQLite would take a device, or a file of one byte, for an empty database and write over it.
  if (!S_ISREG(status.st_mode) || status.st_size == 1) throw Error(ErrorKind::kIo, path + ": it is not a hopsum index");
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

Index::Index(const std::string& path) : database_(path) { load(); }

Index::Index(const std::string& path, const Parameters& parameters) : lock_(lock_for_writing(path)), database_(path) {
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
    const auto number = [&](int column) { return static_cast<uint64_t>(query.integer(column)); };
    rows.push_back({std::string(query.blob(0)),
                    {number(1), number(2), number(3), query.integer(4), query.integer(5)},
                    number(6) != 0,
                    copy_of(bytes_of(query.blob(7)))});
    if (rows.back().digest.size() != parameters_->length)
      throw Error(ErrorKind::kIo, path() + ": it is damaged: a digest has the wrong length");
  }
  return rows;
}

void Index::for_each_row(const std::function<void(IndexRow)>& visit) const {
  // Every path starts with a slash, and '0' is the next byte.
  for (std::vector<IndexRow> page = rows("/", "0", 4096); !page.empty();) {
    const std::string after = page.back().path + '\0';
    for (IndexRow& row : page) visit(std::move(row));
    page = rows(after, "0", 4096);
  }
}

void Index::commit() {
  if (changes_.empty()) return;
  database_.execute("BEGIN IMMEDIATE");
  Statement put(database_, "INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?)");
  Statement erase(database_, "DELETE FROM files WHERE path = ?");
  for (const IndexRow& row : std::exchange(changes_, {})) {
    const FileVersion& of = row.version;
    (row.digest.empty() ? erase.with(row.path)
                        : put.with(row.path, of.device, of.inode, of.size, of.modified_ns, of.changed_ns,
                                   row.was_settled, chars_of(row.digest)))
        .step();
  }
  Statement(database_, "UPDATE about SET host = CAST(? AS TEXT)").with(host_name()).step();
  database_.execute("COMMIT");
}

}  // namespace hopsum::dedup
