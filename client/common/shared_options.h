#pragma once

#include "common/console.h"
#include "hopsum/client.h"
#include "hopsum/job.h"

namespace CLI {
class App;
}

namespace hopsum::cli {

// The options that the programs share.
struct SharedOptions {
  EngineOptions engine;
  ClientOptions client{.servers = {}};
  UrlOptions urls;
  std::string token_file, server_dir;
  bool on_server = false;
  std::optional<uint64_t> rate;
  Selection selection;
  std::optional<bool> progress;

  std::vector<Algorithm> algorithms;
  std::optional<std::string> custom, custom_file;

  void add_function_options(CLI::App& app);
  void add_filter_options(CLI::App& app);
  void add_route_options(CLI::App& app);
  void add_storage_options(CLI::App& app);  // the part of those that needs no daemon

  // After parsing: fills in what the environment says of the route, unless the work `stays_here`, and checks the
  // result.
  void settle_route(const CLI::App& app, bool stays_here);

  FunctionChoice function() const;

  // The files that these options name, which no output may replace.
  std::vector<std::string> files_to_read() const;

  // It lasts until the process ends, and shows its progress on the console.
  Session& open_session(Console& console) const;
};

}  // namespace hopsum::cli
