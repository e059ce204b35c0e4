#include "common/delay_proxy.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <deque>
#include <vector>

#include "hopsum/bytes.h"

namespace hopsum::bench {
namespace {

// One direction of a connection.
class DelayLine {
 public:
  DelayLine(int source, int sink, std::chrono::nanoseconds delay) : source_(source), sink_(sink), delay_(delay) {}

  // Relays until the source has ended and everything has been delivered, or until the sink has gone.
  void run() {
    while ((source_ >= 0 || !in_flight_.empty()) && deliver_what_is_due()) {
      if (wait_for_source()) receive();
    }
    shutdown(sink_, SHUT_WR);
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr size_t kPacketSize = 256 << 10;

  struct Packet {
    Bytes buffer;
    size_t size;
    Clock::time_point due;
  };

  // Waits for data from the source. Returns false if a packet is due for delivery first.
  bool wait_for_source() const {
    const std::chrono::nanoseconds left =
        in_flight_.empty() ? std::chrono::nanoseconds() : in_flight_.front().due - Clock::now();
    const int64_t nanoseconds = std::max<int64_t>(left.count(), 0);
    const timespec limit{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
    pollfd watched{source_, POLLIN, 0};
    return ppoll(&watched, 1, in_flight_.empty() && source_ >= 0 ? nullptr : &limit, nullptr) > 0;
  }

  void receive() {
    if (spare_.empty()) spare_.emplace_back(kPacketSize);
    const ssize_t size = recv(source_, spare_.back().data(), kPacketSize, 0);
    if (size <= 0) {
      source_ = -1;
      return;
    }
    in_flight_.push_back({std::move(spare_.back()), static_cast<size_t>(size), Clock::now() + delay_});
    spare_.pop_back();
  }

  bool deliver_what_is_due() {
    for (const Clock::time_point now = Clock::now(); !in_flight_.empty() && in_flight_.front().due <= now;) {
      Packet& packet = in_flight_.front();
      for (ByteView left(packet.buffer.data(), packet.size); !left.empty();) {
        const ssize_t sent = send(sink_, left.data(), left.size(), MSG_NOSIGNAL);
        if (sent < 0) return false;
        left = left.subspan(sent);
      }
      spare_.push_back(std::move(packet.buffer));
      in_flight_.pop_front();
    }
    return true;
  }

  int source_;  // negative once it has ended
  const int sink_;
  const std::chrono::nanoseconds delay_;
  std::deque<Packet> in_flight_;
  std::vector<Bytes> spare_;  // reused, or the page faults would be measured too
};

}  // namespace

DelayProxy::DelayProxy(std::string socket_path, std::chrono::milliseconds round_trip)
    : socket_path_(std::move(socket_path)),
      one_way_(std::chrono::nanoseconds(round_trip) / 2),
      listener_(check_system(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0))) {
  sockaddr_in name{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  socklen_t size = sizeof name;
  check_system(bind(listener_.get(), reinterpret_cast<sockaddr*>(&name), size), "cannot listen on loopback");
  check_system(listen(listener_.get(), SOMAXCONN));
  check_system(getsockname(listener_.get(), reinterpret_cast<sockaddr*>(&name), &size));
  address_ = "127.0.0.1:" + std::to_string(ntohs(name.sin_port));
  acceptor_ = std::thread(&DelayProxy::accept_clients, this);
}

DelayProxy::~DelayProxy() {
  shutdown(listener_.get(), SHUT_RDWR);
  acceptor_.join();
  for (const Link& link : links_) {
    shutdown(link.client.get(), SHUT_RDWR);
    shutdown(link.server.get(), SHUT_RDWR);
  }
}

void DelayProxy::accept_clients() {
  sockaddr_un name{AF_UNIX, {}};
  socket_path_.copy(name.sun_path, sizeof name.sun_path - 1);
  while (Descriptor client{accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
    Descriptor server(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (connect(server.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) != 0) continue;
    const int on = 1, room = 4 << 20;  // the size of TCP's default send buffer
    setsockopt(client.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(server.get(), SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
    Link& link = links_.emplace_back(Link{std::move(client), std::move(server)});
    link.up = std::jthread(&DelayLine::run, DelayLine(link.client.get(), link.server.get(), one_way_));
    link.down = std::jthread(&DelayLine::run, DelayLine(link.server.get(), link.client.get(), one_way_));
  }
}

}  // namespace hopsum::bench
