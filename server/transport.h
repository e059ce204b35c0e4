#pragma once

#include <grpcpp/server_builder.h>

#include "calls/call_table.h"
#include "metrics.h"
#include "token.h"

namespace hopsum::server {

// Connects gRPC to the calls.
class Transport {
 public:
  // With no token, every client that can connect is served.
  Transport(Context& context, CallTable& calls, Metrics& metrics, const Token& token,
            const std::string& descriptor_suffix);
  ~Transport();

  void configure(grpc::ServerBuilder& builder);

 private:
  class Services;
  std::unique_ptr<Services> services_;
};

}  // namespace hopsum::server
