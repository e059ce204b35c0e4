#pragma once

#include <optional>
#include <string>
#include <vector>

#include "calls/call_limits.h"
#include "hopsum/engine.h"

namespace hopsum::server {

struct Settings {
  std::vector<std::string> listen{"local"}, roots;
  std::string socket_group, token_file, tls_cert, tls_key, tls_client_ca, metrics;
  std::string log_level = "info";
  bool insecure = false;
  double grace_seconds = 30, gpu_timeout_seconds = 30;
  Limits limits;
  EngineOptions engine;
};

// From flags, the config file and the environment. Where the program should end instead, gives its exit status.
std::optional<int> read_settings(int argc, char** argv, Settings& settings);

}  // namespace hopsum::server
