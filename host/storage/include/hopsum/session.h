#pragma once

#include <mutex>

#include "hopsum/engine.h"

namespace hopsum {

class Daemons;
class FileSystem;
class ProgressScope;
class ReadLimit;
class ServerStorage;
class Storage;

// Makes daemons do an engine's hashing. `daemons_at` in hopsum/client.h gives one.
using DaemonConnector = std::function<Daemons&(Engine&)>;

// How names that start with s3://, http:// or https:// are read. Credentials and endpoints come from AWS's variables
// and files.
struct UrlOptions {
  // Locations under which lists may name URLs, besides those that a job's request names.
  std::vector<std::string> allowed = {};

  bool signs_requests = true;
  std::chrono::milliseconds patience{20'000};  // with a server that is busy or lost
  std::string library = "libhopsum-urls.so";   // as dlopen takes it; it is loaded for the first URL
};

struct SessionOptions {
  EngineOptions engine = {};
  DaemonConnector daemons = {};

  // If set, the daemons read the data themselves, and relative names start at this absolute folder of theirs.
  std::optional<std::string> server_folder = {};

  // Opens the local data in place of the process's own file system.
  std::shared_ptr<const FileSystem> files = {};

  UrlOptions urls = {};

  // The most bytes of data that are read in a second, here or on the server. It is at least 64 KiB.
  std::optional<uint64_t> rate = {};
};

// How far a job has read.
struct Progress {
  uint64_t done_bytes = 0;
  std::optional<uint64_t> total_bytes;  // once it is known
  std::chrono::duration<double> elapsed{};
};

// Where jobs run, one at a time: an engine, and the storage that their names refer to. `cancel` stops the job.
class Session : public Engine {
 public:
  // Throws if the back end, or every daemon, is unavailable.
  explicit Session(const SessionOptions& options = {});
  ~Session() override;

  // Any thread may ask. Nothing while no job is reading. The total is worked out only once someone has asked.
  std::optional<Progress> progress();

  // For the jobs. The last two are null unless the options ask for them.
  Storage& storage() { return *storage_; }
  Daemons* daemons() { return daemons_; }
  ServerStorage* server_storage() { return server_storage_; }

  // Null without a rate. What the storage opens keeps to it already.
  const std::shared_ptr<ReadLimit>& read_limit() const { return read_limit_; }

 private:
  friend ProgressScope;

  const std::shared_ptr<const FileSystem> files_;
  const std::shared_ptr<ReadLimit> read_limit_;
  std::unique_ptr<Storage> storage_;
  Daemons* daemons_ = nullptr;
  ServerStorage* server_storage_ = nullptr;

  std::mutex mutex_;  // guards the one below
  ProgressScope* reading_ = nullptr;
};

}  // namespace hopsum
