#include "remote/probe.h"

#include <netdb.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "input/descriptor.h"
#include "remote/sockets.h"

namespace hopsum::remote {
namespace {

constexpr std::chrono::seconds kProbeLimit{2};

// Empty if it takes too long, as it does when the daemon's backlog is full.
Descriptor connect_to(const Connection& daemon, const sockaddr* address, socklen_t size) {
  Descriptor channel(check_system(socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)));
  int error = connect(channel.get(), address, size) == 0 ? 0 : errno;
  if (socklen_t length = sizeof error; error == EINPROGRESS && daemon.wait_for(channel.get(), POLLOUT, kProbeLimit))
    getsockopt(channel.get(), SOL_SOCKET, SO_ERROR, &error, &length);
  if (error == EINPROGRESS || error == EAGAIN || error == ECONNRESET) return Descriptor();
  if (error != 0) throw system_error(error);
  return channel;
}

Descriptor connect_to(const Connection& daemon) {
  if (!daemon.socket_path.empty() || daemon.address.starts_with("unix-abstract:")) {
    const std::string path =
        daemon.socket_path.empty() ? '\0' + daemon.address.substr(daemon.address.find(':') + 1) : daemon.socket_path;
    sockaddr_un name{AF_UNIX, {}};
    const size_t size = offsetof(sockaddr_un, sun_path) + path.copy(name.sun_path, sizeof name.sun_path);
    return connect_to(daemon, reinterpret_cast<const sockaddr*>(&name), size);
  }
  const auto addresses = resolve(daemon.address);
  if (!addresses) throw Error(ErrorKind::kNotFound, "its host name cannot be resolved");
  for (const addrinfo* found = addresses.get();; found = found->ai_next) {
    try {
      return connect_to(daemon, found->ai_addr, found->ai_addrlen);
    } catch (const Error& error) {
      if (found->ai_next == nullptr || error.ends_the_job()) throw;
    }
  }
}

// It works on memory, since OpenSSL's own writes to a closed socket would raise SIGPIPE.
std::unique_ptr<SSL, decltype(&SSL_free)> tls_client(const Connection& daemon, const ClientOptions& options) {
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  if (daemon.uses_tls) {
    options.tls_ca.empty() ? SSL_CTX_set_default_verify_paths(context.get())
                           : SSL_CTX_load_verify_locations(context.get(), options.tls_ca.c_str(), nullptr);
    if (!options.tls_cert.empty() &&
        (SSL_CTX_use_certificate_chain_file(context.get(), options.tls_cert.c_str()) != 1 ||
         SSL_CTX_use_PrivateKey_file(context.get(), options.tls_key.c_str(), SSL_FILETYPE_PEM) != 1 ||
         SSL_CTX_check_private_key(context.get()) != 1))
      refuse("TLS: " + options.tls_key + " is not the key of " + options.tls_cert);
  }
  std::unique_ptr<SSL, decltype(&SSL_free)> tls(SSL_new(context.get()), SSL_free);
  SSL_set_verify(tls.get(), SSL_VERIFY_PEER, nullptr);
  SSL_set1_host(tls.get(), host_of(daemon.address).c_str());
  SSL_set_alpn_protos(tls.get(), bytes_of("\2h2").data(), 3);
  SSL_set_bio(tls.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  SSL_set_connect_state(tls.get());
  return tls;
}

// Starts TLS, whether or not the client uses it. The first bytes of the answer show what the other end speaks.
std::optional<std::string> mistake_in_handshake(const Connection& daemon, int channel, const ClientOptions& options) {
  const auto tls = tls_client(daemon, options);
  std::array<char, 16384> bytes{};
  std::string answer;
  while (true) {
    ERR_clear_error();
    const int result = SSL_read(tls.get(), bytes.data(), 1);
    if (result > 0) return std::nullopt;  // the daemon's first frame
    if (SSL_get_error(tls.get(), result) != SSL_ERROR_WANT_READ) break;
    for (size_t size = 0; BIO_read_ex(SSL_get_wbio(tls.get()), bytes.data(), bytes.size(), &size) == 1;)
      send(channel, bytes.data(), size, MSG_NOSIGNAL);
    if (!daemon.wait_for(channel, POLLIN, kProbeLimit)) return std::nullopt;
    const ssize_t received = recv(channel, bytes.data(), bytes.size(), 0);
    if (received <= 0) break;
    answer.append(bytes.data(), received);
    BIO_write(SSL_get_rbio(tls.get()), bytes.data(), static_cast<int>(received));
  }
  ERR_clear_error();
  if (answer.empty()) return std::nullopt;

  // A TLS handshake or alert starts with its type, and an HTTP/2 frame with the high byte of its length.
  const bool speaks_tls = answer[0] == 22 || answer[0] == 21;
  if (!speaks_tls && answer[0] != 0) return "what listens there is not a gRPC server";
  if (!speaks_tls)
    return daemon.uses_tls ? std::optional("this client uses TLS, and the daemon does not") : std::nullopt;
  if (!daemon.uses_tls) return "it uses TLS, and this client does not; name the authority of its certificate";
  if (const long verdict = SSL_get_verify_result(tls.get()); verdict != X509_V_OK)
    return std::string("its TLS certificate is not trusted: ") + X509_verify_cert_error_string(verdict);
  return options.tls_cert.empty()
             ? "it ended the TLS handshake, as it does when it needs a client certificate"
             : "it ended the TLS handshake, as it does when it does not trust the client certificate";
}

}  // namespace

std::optional<std::string> find_mistake(const Connection& daemon, const ClientOptions& options) {
  try {
    const Descriptor channel = connect_to(daemon);
    return channel ? mistake_in_handshake(daemon, channel.get(), options) : std::nullopt;
  } catch (const Error& error) {
    if (error.ends_the_job()) throw;
    return error.what();
  }
}

}  // namespace hopsum::remote
