#include "loopback/bare_copy.h"

#include <netinet/in.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <future>

#include "input/buffer.h"
#include "input/descriptor.h"

namespace hopsum::bench {
namespace {

struct Listener {
  Listener() {
    socklen_t size = sizeof address;
    check_system(bind(socket.get(), name(), size));
    check_system(listen(socket.get(), 1));
    check_system(getsockname(socket.get(), name(), &size));
  }

  sockaddr* name() { return reinterpret_cast<sockaddr*>(&address); }

  Descriptor socket{check_system(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0))};
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
};

void check(bool has_worked) {
  if (!has_worked) throw Error(ErrorKind::kIo, "the bare copy failed");
}

// Wraps one end of a connection. The TLS handshake happens when the first bytes are sent.
BIO* end_over(Descriptor socket, const std::optional<Certificate>& certificate, bool is_client) {
  BIO* plain = BIO_new_socket(socket.release(), BIO_CLOSE);
  if (!certificate) return plain;
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_method()), SSL_CTX_free);
  check(SSL_CTX_use_certificate_chain_file(context.get(), certificate->path.c_str()) == 1 &&
        SSL_CTX_use_PrivateKey_file(context.get(), certificate->key_path.c_str(), SSL_FILETYPE_PEM) == 1);
  return BIO_push(BIO_new_ssl(context.get(), is_client ? 1 : 0), plain);
}

void send_all(BIO* end, Range share, size_t piece_size) {
  for (Buffer buffer; share.size > 0;) {
    ByteView piece = buffer.view_of(share.take(std::min<uint64_t>(share.size, piece_size)));
    for (size_t count = 0; !piece.empty(); piece = piece.subspan(count))
      check(BIO_write_ex(end, piece.data(), piece.size(), &count) == 1);
  }
}

void receive_all(BIO* end, uint64_t size, size_t piece_size) {
  const Buffer buffer(piece_size);
  for (size_t count = 0; size > 0; size -= count) check(BIO_read_ex(end, buffer.data(), piece_size, &count) == 1);
}

}  // namespace

BareCopy::BareCopy(unsigned connections, const std::optional<Certificate>& certificate) {
  for (Listener listener; links_.size() < connections;) {
    Descriptor near(check_system(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)));
    check_system(connect(near.get(), listener.name(), sizeof listener.address));
    Descriptor far(check_system(accept4(listener.socket.get(), nullptr, nullptr, SOCK_CLOEXEC)));
    links_.push_back({{end_over(std::move(near), certificate, true), BIO_free_all},
                      {end_over(std::move(far), certificate, false), BIO_free_all}});
  }
}

void BareCopy::copy(const Range& file, size_t piece_size) const {
  std::vector<std::future<void>> ends;
  Range rest = file;
  for (size_t left = links_.size(); const Link& link : links_) {
    const Range share = rest.take(rest.size / left--);
    ends.push_back(std::async(std::launch::async, send_all, link.sender.get(), share, piece_size));
    ends.push_back(std::async(std::launch::async, receive_all, link.receiver.get(), share.size, piece_size));
  }
  for (std::future<void>& end : ends) end.get();
}

int free_port() { return ntohs(Listener().address.sin_port); }

}  // namespace hopsum::bench
