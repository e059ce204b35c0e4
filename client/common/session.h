#pragma once

#include "common/console.h"
#include "dataset/storage.h"
#include "remote/remote.h"

namespace CLI {
class App;
}

namespace hopsum::cli {

// The options that hopsum and hopsum-dedup share.
struct SharedOptions {
  EngineOptions engine;
  ClientOptions client{.servers = {}};
  std::string token_file, server_dir;
  bool on_server = false;
  Filter filter;
  std::optional<Links> links;  // with -L or -P

  std::optional<std::string> algorithm, custom, custom_file;

  // With `also_sha256`, the caller must take that name out of `algorithm`.
  void add_function_options(CLI::App& app, bool also_sha256 = false);
  void add_filter_options(CLI::App& app);
  void add_route_options(CLI::App& app);

  // After parsing: fills in what the environment says of the route, unless the work `stays_here`, and checks the
  // result.
  void settle_route(const CLI::App& app, bool stays_here);

  WalkOptions walk_options(Links by_default) const { return {filter, false, links.value_or(by_default)}; }

  // With the algorithm's own length.
  Parameters parameters() const;
};

// A function in one of hopsum's own shared libraries, which are loaded only by the runs that need them.
void* load_function(const std::string& library, const char* name);

// The hashing behind a program: this process's own cores and GPUs, or daemons.
class Session : public Engine {
 public:
  // It lasts until the process ends.
  static Session& open(const SharedOptions& options, Console& console);

  Storage& storage() { return on_server_ ? *on_server_ : *local_; }
  dedup::Cutter* server_cutter() const { return on_server_.get(); }  // null without --on-server
  Remote* remote() const { return remote_; }                         // null without --server

 private:
  explicit Session(const EngineOptions& options) : Engine(options) {}

  std::unique_ptr<Storage> local_;
  std::unique_ptr<ServerStorage> on_server_;
  Remote* remote_ = nullptr;
};

}  // namespace hopsum::cli
