#pragma once

#include "calls/call_table.h"

namespace hopsum::server {

// Serves Prometheus metrics, if `address` is not empty.
class Metrics {
 public:
  Metrics(const std::string& address, const Context& context, const CallTable& calls);
  ~Metrics();

  void count_call(const std::string& method, const std::string& status, double seconds);
  void count_failed_paths(const std::string& method, const std::string& status, int64_t count);

 private:
  struct Served;
  std::unique_ptr<Served> served_;
};

}  // namespace hopsum::server
