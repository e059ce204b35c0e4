#include "listeners.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <fcntl.h>
#include <grp.h>
#include <grpcpp/security/server_credentials.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <filesystem>

#include "log.h"

namespace hopsum::server {
namespace {

void check_access(const Address& address, const Settings& settings) {
  if (address.is_default && !settings.socket_group.empty()) {
    refuse("--socket-group needs --listen unix:PATH in a folder that the group can enter; the default one is private");
  }
  if (!address.socket_path.empty() || settings.insecure) return;
  std::vector<std::string> missing;
  if (settings.token_file.empty() && settings.tls_client_ca.empty()) {
    missing.emplace_back("--token-file or --tls-client-ca, so that clients prove themselves");
  }
  if (!address.stays_on_this_machine && settings.tls_cert.empty()) {
    missing.emplace_back("--tls-cert and --tls-key, since it reaches beyond loopback");
  }
  if (missing.empty()) return;
  refuse("to listen on " + address.target + ", add " + absl::StrJoin(missing, ", and ") +
         " (or accept the risk with --insecure)");
}

// The lock ends with its process, so a stale socket does not block a restart. gRPC replaces such a socket.
Descriptor claim_socket(const Address& address) {
  const std::string& path = address.socket_path;
  if (address.is_default) mkdir(std::filesystem::path(path).parent_path().c_str(), 0700);
  check_default_socket_folder(address);
  Descriptor lock(open((path + ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!lock) throw system_error(errno, "cannot listen on " + address.target);
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    throw Error(ErrorKind::kUnavailable, "another hopsumd is listening on " + address.target);
  }

  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) return lock;
  if (!S_ISSOCK(status.st_mode)) throw Error(ErrorKind::kUnavailable, path + " exists, and is not a socket");
  sockaddr_un name{AF_UNIX, {}};
  path.copy(name.sun_path, sizeof name.sun_path - 1);
  const Descriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (connect(probe.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) == 0 || errno != ECONNREFUSED) {
    throw Error(ErrorKind::kUnavailable, "another program is using " + address.target);
  }
  return lock;
}

gid_t find_group(const std::string& name) {
  if (const group* found = getgrnam(name.c_str())) return found->gr_gid;
  gid_t number = 0;
  if (!absl::SimpleAtoi(name, &number)) refuse("--socket-group: there is no group " + name);
  return number;
}

}  // namespace

Listeners::Listeners(const Settings& settings) {
  for (const std::string& text : settings.listen)
    check_access(listeners_.emplace_back(Address::parse(text)).address, settings);
  if (!settings.tls_cert.empty() &&
      std::ranges::none_of(listeners_, [](const Listener& each) { return each.address.socket_path.empty(); })) {
    refuse("TLS is for TCP, and no --listen is HOST:PORT");
  }
  if (!settings.socket_group.empty()) group_ = find_group(settings.socket_group);
  for (Listener& listener : listeners_) {
    if (!listener.address.socket_path.empty()) listener.lock = claim_socket(listener.address);
  }
}

std::unique_ptr<grpc::Server> Listeners::start(grpc::ServerBuilder& builder, const Certificates& certificates) {
  // Otherwise a second daemon on the same port would quietly take half the calls.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  for (Listener& listener : listeners_) {
    builder.AddListeningPort(listener.address.target,
                             listener.lock ? grpc::InsecureServerCredentials() : certificates.credentials(),
                             &listener.port);
  }
  // A socket is never open to others, not even between its making and a chmod.
  const mode_t mask = umask(0177);
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  umask(mask);

  for (const Listener& listener : listeners_) {
    if (listener.port == 0) {
      throw Error(ErrorKind::kUnavailable,
                  "cannot listen on " + listener.address.target + ": it is in use, or not this machine's");
    }
  }
  if (!server) throw Error(ErrorKind::kUnavailable, "gRPC could not start");
  for (const Listener& listener : listeners_) {
    if (listener.lock) open_to_group(listener.address.socket_path);
  }
  return server;
}

void Listeners::open_to_group(const std::string& socket) const {
  if (!group_) return;
  check_system(chown(socket.c_str(), -1, *group_), "--socket-group");
  check_system(chmod(socket.c_str(), 0660), "--socket-group");
}

std::list<DescriptorSocket> Listeners::open_descriptor_sockets(Context& context, const Token& token) const {
  std::list<DescriptorSocket> sockets;
  try {
    for (const Listener& listener : listeners_) {
      if (!listener.lock) continue;
      const std::string path = listener.address.socket_path + DescriptorSocket::kSuffix;
      sockets.emplace_back(path, context, token);
      open_to_group(path);
    }
  } catch (const Error& error) {
    log_event(Level::kWarning, "no_descriptor_socket", {{"reason", error.what()}});
    sockets.clear();
  }
  return sockets;
}

std::vector<std::string> Listeners::addresses() const {
  std::vector<std::string> addresses;
  for (const Listener& listener : listeners_) {
    const std::string& target = listener.address.target;
    addresses.push_back(
        target.starts_with("unix") ? target : target.substr(0, target.rfind(':') + 1) + std::to_string(listener.port));
  }
  return addresses;
}

}  // namespace hopsum::server
