#pragma once

#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <deque>

#include "certificates.h"
#include "descriptor_socket.h"
#include "settings.h"
#include "support/address.h"

namespace hopsum::server {

// Where the daemon listens, and who can reach it there.
class Listeners {
 public:
  // Refuses settings that would let strangers in, and claims each Unix socket.
  explicit Listeners(const Settings& settings);

  // One beside each Unix socket, with the same permissions. If any cannot be opened, there are none.
  std::list<DescriptorSocket> open_descriptor_sockets(Context& context, const Token& token) const;

  std::unique_ptr<grpc::Server> start(grpc::ServerBuilder& builder, const Certificates& certificates);

  // With the ports that were chosen.
  std::vector<std::string> addresses() const;

 private:
  struct Listener {
    Address address;
    Descriptor lock{};
    int port = 0;
  };

  void open_to_group(const std::string& socket) const;

  std::deque<Listener> listeners_;
  std::optional<gid_t> group_;
};

}  // namespace hopsum::server
