// A thin owner of SQLite's handles. Failures throw, with the file's name.
#pragma once

#include <memory>
#include <string>

#include "hopsum/error.h"

struct sqlite3;
struct sqlite3_stmt;

namespace hopsum::dedup {

class Database;

class Statement {
 public:
  Statement(const Database& database, const char* sql);

  // Starts over with these values: integers, or strings as blobs.
  template <class... Values>
  Statement& with(const Values&... values) {
    reset();
    int index = 0;
    (bind(++index, values), ...);
    return *this;
  }

  // True if there is a row.
  bool step();
  int64_t integer(int column) const;
  std::string_view blob(int column) const;

 private:
  struct Finalize {
    void operator()(sqlite3_stmt* statement) const;
  };

  void reset();
  void bind(int index, int64_t value);
  void bind(int index, std::string_view value);

  const Database& database_;
  std::unique_ptr<sqlite3_stmt, Finalize> statement_;
};

class Database {
 public:
  // The file must exist. One that cannot be written is opened for reading.
  explicit Database(std::string path);

  const std::string& path() const { return path_; }
  void execute(const std::string& sql) const;
  int64_t integer(const char* query) const;

 private:
  friend Statement;
  struct Close {
    void operator()(sqlite3* handle) const;
  };

  void check(int code) const;

  std::string path_;
  std::unique_ptr<sqlite3, Close> handle_;
};

}  // namespace hopsum::dedup
