#include "descriptor_socket.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstring>

#include "conversions.h"

namespace hopsum::server {
namespace {

constexpr int kGreetingMs = 5000, kTicketMs = 30'000;

bool is_readable_within(const Descriptor& socket, int milliseconds) {
  pollfd wanted{socket.get(), POLLIN, 0};
  return poll(&wanted, 1, milliseconds) > 0;
}

void answer(const Descriptor& client, Code code, const std::string& text) {
  const std::string packet = static_cast<char>(code) + text;
  send(client.get(), packet.data(), packet.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

struct Greeting {
  std::string text;
  std::vector<Descriptor> descriptors;
};

Greeting receive_greeting(const Descriptor& client) {
  Greeting greeting{std::string(8192, '\0'), {}};
  iovec into{greeting.text.data(), greeting.text.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(2 * sizeof(int))> control{};
  msghdr message{nullptr, 0, &into, 1, control.data(), control.size(), 0};
  const ssize_t size = is_readable_within(client, kGreetingMs) ? recvmsg(client.get(), &message, MSG_CMSG_CLOEXEC) : -1;
  greeting.text.resize(std::max<ssize_t>(size, 0));
  const cmsghdr* header = size < 0 ? nullptr : CMSG_FIRSTHDR(&message);
  for (size_t index = 0;
       header != nullptr && header->cmsg_type == SCM_RIGHTS && CMSG_LEN((index + 1) * sizeof(int)) <= header->cmsg_len;
       ++index) {
    int number = -1;
    std::memcpy(&number, CMSG_DATA(header) + index * sizeof number, sizeof number);
    greeting.descriptors.emplace_back(number);
  }
  return greeting;
}

// On a thread of its own, since closing a file that no call took may hang.
void serve_client(const Descriptor& client, const std::shared_ptr<const void>& slot, PassedFiles& passed,
                  const Token& token) {
  Greeting greeting = receive_greeting(client);
  if (!greeting.text.starts_with(wire::kDescriptorGreeting) || greeting.descriptors.size() != 1)
    return answer(client, Code::kInvalidArgument, "a packet is the byte 1, the token, and one descriptor");
  if (!token.accepts(greeting.text.substr(1)))
    return answer(client, Code::kUnauthenticated, "the token is missing or wrong");
  const std::string ticket = passed.add({slot, std::move(greeting.descriptors[0])});
  answer(client, Code::kOk, ticket);
  is_readable_within(client, kTicketMs);
  passed.take(ticket);
}

}  // namespace

DescriptorSocket::DescriptorSocket(std::string path, Context& context, const Token& token)
    : path_(std::move(path)),
      context_(context),
      token_(token),
      listener_(check_system(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0))) {
  sockaddr_un name{AF_UNIX, {}};
  if (path_.copy(name.sun_path, sizeof name.sun_path - 1) < path_.size()) throw system_error(ENAMETOOLONG, path_);
  // This daemon holds the main socket's lock, so a socket that is already here was left by a dead one.
  struct stat status{};
  if (lstat(path_.c_str(), &status) == 0 && S_ISSOCK(status.st_mode)) unlink(path_.c_str());
  check_system(fchmod(listener_.get(), 0600), path_.c_str());
  check_system(bind(listener_.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name), path_.c_str());
  check_system(listen(listener_.get(), SOMAXCONN), path_.c_str());
  acceptor_ = std::jthread([this] { accept_all(); });
}

DescriptorSocket::~DescriptorSocket() {
  shutdown(listener_.get(), SHUT_RDWR);
  unlink(path_.c_str());
}

void DescriptorSocket::accept_all() {
  while (true) {
    const auto client = std::make_shared<Descriptor>(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!*client && errno == EINVAL) return;
    try {
      const std::shared_ptr<const void> slot = *client ? context_.passed.take_slot() : nullptr;
      if (!slot) throw std::system_error(EAGAIN, std::generic_category());
      // It counts as a call, so that the daemon outlives it.
      const std::shared_ptr<void> live((++context_.live_calls, &context_),
                                       [](Context* context) { --context->live_calls; });
      std::thread([live, client, slot, &passed = context_.passed, &token = token_] {
        serve_client(*client, slot, passed, token);
      }).detach();
    } catch (const std::system_error&) {
      answer(*client, Code::kUnavailable,
             "it is busy, at its limit of " + std::to_string(context_.limits.descriptors()) + " descriptors");
      if (!*client) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }
}

}  // namespace hopsum::server
