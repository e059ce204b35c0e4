#pragma once

#include <chrono>
#include <list>
#include <string>
#include <thread>

#include "input/descriptor.h"

namespace hopsum::bench {

// Simulates a long link on loopback. It relays a TCP port to a Unix socket, and delays each direction by half a round
// trip. It buffers all that is in flight, so it models the delay but not TCP's window.
class DelayProxy {
 public:
  DelayProxy(std::string socket_path, std::chrono::milliseconds round_trip);
  DelayProxy(const DelayProxy&) = delete;
  DelayProxy& operator=(const DelayProxy&) = delete;
  ~DelayProxy();

  const std::string& address() const { return address_; }

 private:
  struct Link {
    Descriptor client, server;
    std::jthread up = {}, down = {};
  };

  void accept_clients();

  const std::string socket_path_;
  const std::chrono::nanoseconds one_way_;
  const Descriptor listener_;
  std::string address_;
  std::list<Link> links_;
  std::thread acceptor_;
};

}  // namespace hopsum::bench
