#include "remote/sockets.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <filesystem>

namespace hopsum::remote {
namespace {

// gRPC reaches an IPv4 host through an IPv6 socket, so both forms give the same text.
std::string numeric_name_of(const sockaddr* address, socklen_t size) {
  std::array<char, NI_MAXHOST> host{}, port{};
  getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(), NI_NUMERICHOST | NI_NUMERICSERV);
  const std::string name = std::string(host.data()) + " " + port.data();
  return name.substr(name.starts_with("::ffff:") ? 7 : 0);
}

bool leads_to(int descriptor, const Connection& daemon) {
  sockaddr_storage storage{};
  auto* peer = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage - 1;
  if (getpeername(descriptor, peer, &size) != 0 || (peer->sa_family == AF_UNIX) == daemon.socket_path.empty())
    return false;
  if (peer->sa_family == AF_UNIX) {
    const std::filesystem::path bound = reinterpret_cast<sockaddr_un*>(peer)->sun_path;
    std::error_code elsewhere;  // the daemon may have bound it from another folder, or in a container
    return std::filesystem::equivalent(bound, daemon.socket_path, elsewhere) ||
           (!std::filesystem::exists(bound, elsewhere) &&
            bound.filename() == std::filesystem::path(daemon.socket_path).filename());
  }
  const auto addresses = resolve(daemon.address);
  for (const addrinfo* each = addresses.get(); each != nullptr; each = each->ai_next) {
    if (numeric_name_of(each->ai_addr, each->ai_addrlen) == numeric_name_of(peer, size)) return true;
  }
  return false;
}

std::vector<int> open_descriptors() {
  std::vector<int> descriptors;
  std::error_code no_proc;
  for (const std::filesystem::directory_entry& entry : std::filesystem::directory_iterator("/proc/self/fd", no_proc))
    descriptors.push_back(std::stoi(entry.path().filename()));
  return descriptors;
}

}  // namespace

std::string host_of(const std::string& address) {
  const std::string host = address.substr(0, address.rfind(':'));
  if (host.ends_with(']')) return host.substr(0, host.size() - 1).substr(host.find('[') + 1);
  return host.substr(host.find_last_of(":/") + 1);
}

std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> resolve(const std::string& address) {
  addrinfo wanted{}, *found = nullptr;
  wanted.ai_socktype = SOCK_STREAM;
  const int error = getaddrinfo(host_of(address).c_str(), &address[address.rfind(':') + 1], &wanted, &found);
  return {error == 0 ? found : nullptr, freeaddrinfo};
}

void widen_socket(const Connection& daemon) {
  constexpr int kSendBufferSize = 1 << 20;
  if (daemon.socket_path.empty()) return;
  for (const int descriptor : open_descriptors()) {
    if (leads_to(descriptor, daemon))
      setsockopt(descriptor, SOL_SOCKET, SO_SNDBUF, &kSendBufferSize, sizeof kSendBufferSize);
  }
}

std::vector<int> full_sockets(const Connection& daemon) {
  std::vector<int> descriptors = open_descriptors();
  std::erase_if(descriptors, [&](int descriptor) {
    pollfd room{descriptor, POLLOUT, 0};
    return poll(&room, 1, 0) != 0 || !leads_to(descriptor, daemon);
  });
  return descriptors;
}

void shut_full_sockets(const Connection& daemon) {
  for (const int descriptor : full_sockets(daemon)) shutdown(descriptor, SHUT_RDWR);
}

}  // namespace hopsum::remote
