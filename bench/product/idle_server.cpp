#include "product/idle_server.h"

#include <fmt/format.h>
#include <grpcpp/generic/callback_generic_service.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>

#include <list>
#include <thread>

#include "../server/tuning.h"
#include "remote/sockets.h"

namespace hopsum::bench {
namespace {

class Dropper : public grpc::ServerGenericBidiReactor {
 public:
  Dropper() { StartRead(&request_); }

 private:
  void OnReadDone(bool ok) override {
    request_.Clear();
    ok ? StartRead(&request_) : Finish(grpc::Status::OK);
  }
  void OnDone() override { delete this; }

  grpc::ByteBuffer request_;
};

class DroppingService : public grpc::CallbackGenericService {
  grpc::ServerGenericBidiReactor* CreateReactor(grpc::GenericCallbackServerContext* /*rpc*/) override {
    return new Dropper;
  }
};

}  // namespace

Ceiling measure_idle_streams(Bench& bench, unsigned streams, uint64_t size) {
  const Workspace workspace;
  const std::string address = "unix:" + workspace.path("socket");
  DroppingService service;
  grpc::ServerBuilder builder;
  server::keep_freed_buffers();
  server::tune_flow_control(builder);
  builder.AddListeningPort(address, grpc::InsecureServerCredentials()).RegisterCallbackGenericService(&service);
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();

  std::list<remote::Connection> connections;
  while (connections.size() < streams) connections.emplace_back(address, ClientOptions());
  const grpc::Slice payload(bench.data.data(), kSliceSize, grpc::Slice::STATIC_SLICE);
  const uint64_t requests = std::max<uint64_t>(1, size / streams / kSliceSize);
  return bench.measure_ceiling(fmt::format("idle gRPC streams, {}", streams), requests * streams * kSliceSize, [&] {
    std::list<std::jthread> senders;
    for (const remote::Connection& connection : connections) {
      senders.emplace_back([&] {
        connection.channel->WaitForConnected(std::chrono::system_clock::now() + std::chrono::seconds(5));
        remote::widen_socket(connection);
        remote::RawCall call(connection, "Drop");
        for (uint64_t request = 0; request < requests; ++request) call.write(remote::make_request("", {&payload, 1}));
        call.close();
        while (!call.has_ended()) call.wait();
      });
    }
  });
}

}  // namespace hopsum::bench
