#include "remote/passing.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstring>
#include <filesystem>

namespace hopsum::remote {

std::string find_descriptor_socket(const Connection& daemon, const std::string& suffix) {
  if (daemon.socket_path.empty() || suffix.empty() || suffix.find('/') != std::string::npos) return "";
  std::error_code unknown;
  const bool is_link = std::filesystem::is_symlink(daemon.socket_path, unknown);
  const std::string main =
                        is_link ? std::filesystem::canonical(daemon.socket_path, unknown).string() : daemon.socket_path,
                    side = main + suffix;
  // A socket that another user had put there would be given the file and the token.
  struct stat of_main{}, of_side{};
  const bool is_daemons = stat(main.c_str(), &of_main) == 0 && lstat(side.c_str(), &of_side) == 0 &&
                          S_ISSOCK(of_side.st_mode) && of_side.st_uid == of_main.st_uid;
  return is_daemons && side.size() < sizeof(sockaddr_un::sun_path) && access(side.c_str(), W_OK) == 0 ? side : "";
}

Ticket Ticket::for_file(const Connection& daemon, int descriptor) {
  const auto fail = [&](ErrorKind kind, const std::string& why) {
    return Error(kind, "the daemon at " + daemon.address + ": " + why);
  };
  const auto check = [&](ssize_t result) {
    if (result < 0) throw fail(ErrorKind::kUnavailable, system_error(errno, "cannot pass it the file").what());
  };
  // It may have been replaced since the daemon was first asked.
  if (find_descriptor_socket(daemon, daemon.descriptor_suffix) != daemon.descriptor_socket)
    throw fail(ErrorKind::kUnavailable, "its socket for files has gone");
  Ticket ticket{Descriptor(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)), std::string(512, '\0')};
  const int channel = ticket.connection.get();
  check(channel);
  sockaddr_un name{AF_UNIX, {}};
  daemon.descriptor_socket.copy(name.sun_path, sizeof name.sun_path - 1);
  check(connect(channel, reinterpret_cast<const sockaddr*>(&name), sizeof name));

  std::string greeting = wire::kDescriptorGreeting + daemon.token;
  iovec from{greeting.data(), greeting.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof descriptor)> control{};
  const msghdr message{nullptr, 0, &from, 1, control.data(), control.size(), 0};
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  header->cmsg_len = CMSG_LEN(sizeof descriptor);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
  // A daemon with no room answers without reading, which resets the connection, but its answer is still there.
  if (const ssize_t sent = sendmsg(channel, &message, MSG_NOSIGNAL); errno != EPIPE && errno != ECONNRESET) check(sent);
  daemon.wait_for(channel, POLLIN, std::chrono::seconds(5));
  ssize_t size = recv(channel, ticket.bytes.data(), ticket.bytes.size(), 0);
  if (size < 0 && errno == ECONNRESET) size = recv(channel, ticket.bytes.data(), ticket.bytes.size(), 0);
  check(size);
  if (size == 0) throw fail(ErrorKind::kUnavailable, "it closed its socket for files");
  const int code = static_cast<uint8_t>(ticket.bytes[0]);
  ticket.bytes = ticket.bytes.substr(1, size - 1);
  if (code == grpc::StatusCode::UNAVAILABLE)
    throw NoRoomForFile(ErrorKind::kUnavailable, fail(ErrorKind::kUnavailable, ticket.bytes).what());
  if (code != grpc::StatusCode::OK) throw fail(kind_of(code), ticket.bytes);
  return ticket;
}

}  // namespace hopsum::remote
