#include "dedup/index/database.h"

#include <sqlite3.h>

#include "input/descriptor.h"

namespace hopsum::dedup {

Statement::Statement(const Database& database, const char* sql) : database_(database) {
  sqlite3_stmt* statement = nullptr;
  database.check(sqlite3_prepare_v2(database.handle_.get(), sql, -1, &statement, nullptr));
  statement_.reset(statement);
}

bool Statement::step() {
  const int code = sqlite3_step(statement_.get());
  if (code != SQLITE_ROW && code != SQLITE_DONE) database_.check(code);
  return code == SQLITE_ROW;
}

int64_t Statement::integer(int column) const { return sqlite3_column_int64(statement_.get(), column); }

std::string_view Statement::blob(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
  return {bytes, static_cast<size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

void Statement::Finalize::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }
void Statement::reset() { sqlite3_reset(statement_.get()); }
void Statement::bind(int index, int64_t value) { database_.check(sqlite3_bind_int64(statement_.get(), index, value)); }

void Statement::bind(int index, std::string_view value) {
  database_.check(
      sqlite3_bind_blob64(statement_.get(), index, value.empty() ? "" : value.data(), value.size(), SQLITE_TRANSIENT));
}

Database::Database(std::string path) : path_(std::move(path)) {
  // So that no name is taken for a URI, or for ":memory:".
  const std::string plain = path_.starts_with('/') ? path_ : "./" + path_;
  sqlite3* handle = nullptr;
  const int code = sqlite3_open_v2(plain.c_str(), &handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  handle_.reset(handle);
  if (code == SQLITE_CANTOPEN && sqlite3_system_errno(handle) != 0)
    throw system_error(sqlite3_system_errno(handle), path_);
  check(code);
  check(sqlite3_busy_timeout(handle, 60'000));
}

void Database::execute(const std::string& sql) const {
  check(sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

int64_t Database::integer(const char* query) const {
  Statement statement(*this, query);
  return statement.step() ? statement.integer(0) : 0;
}

void Database::Close::operator()(sqlite3* handle) const { sqlite3_close_v2(handle); }

void Database::check(int code) const {
  if (code != SQLITE_OK) throw Error(ErrorKind::kIo, path_ + ": " + sqlite3_errmsg(handle_.get()));
}

}  // namespace hopsum::dedup
