// Files that are passed to a daemon on this machine, and work that outlives a daemon or waits for one.
#include "input/descriptor.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <csignal>
#include <cstring>
#include <future>
#include <list>
#include <thread>

#include "helpers/process.h"
#include "hopsum/client.h"

namespace hopsum::test {
namespace {

class Passing : public ProgramTest {
 protected:
  // As a client in any language would. The answer is a status code, and then a ticket or a message.
  std::string pass(const Daemon& daemon, int descriptor, const std::string& token = "") {
    const Descriptor& channel = channels_.emplace_back(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
    sockaddr_un name{AF_UNIX, {}};
    (daemon.address().substr(5) + ".fd").copy(name.sun_path, sizeof name.sun_path - 1);
    check_system(connect(channel.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name));
    std::string text = "\x01" + token;
    iovec from{text.data(), text.size()};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof descriptor)> control{};
    const msghdr message{nullptr, 0, &from, 1, control.data(), control.size(), 0};
    *CMSG_FIRSTHDR(&message) = {CMSG_LEN(sizeof descriptor), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &descriptor, sizeof descriptor);
    sendmsg(channel.get(), &message, MSG_NOSIGNAL);
    std::string answer(512, '\0');
    ssize_t size = recv(channel.get(), answer.data(), answer.size(), 0);
    if (size < 0) size = recv(channel.get(), answer.data(), answer.size(), 0);  // a refusal resets the connection first
    return answer.substr(0, check_system(size));
  }

  Outcome use(const Daemon& daemon, const std::string& answer) const {
    scratch_.write("ticket", answer.substr(1));
    return run(
        R"(grpcurl -plaintext -d "{\"header\": {\"digest_only\": true, \"ticket\": \"$(base64 ticket)\"}}" unix://)" +
        daemon.address().substr(5) + " hopsum.v1.HashService/MapFile");
  }

  uint64_t times_open(const std::string& name) const {
    return std::stoull(
        output_of("ls -l /proc/[0-9]*/fd 2>/dev/null | grep -c ' " + scratch_.path(name) + "$' || true"));
  }

  const Bytes data_ = random_bytes(20 * kMiB + 5);
  const std::string path_ = scratch_.write("file", data_), digest_ = hex(hash(data_)) + "\n";
  std::list<Descriptor> channels_;
};

TEST_F(Passing, IsTheDefaultAndNeedsNoRoot) {
  scratch_.write("token", "word");
  const Daemon daemon(scratch_, "--token-file token --log-level debug");
  const std::string command = "hopsum --no-names --token-file token --server " + daemon.address();
  for (const char* input : {" file", " <file", " file --write-map map"}) EXPECT_EQ(output_of(command + input), digest_);
  EXPECT_EQ(output_of(command + " -a turboshake128 file"), output_of("hopsum --no-names -a turboshake128 file"));
  EXPECT_EQ(output_of("(head -c 3 >/dev/null; " + command + "; cat) <file"),
            hex(hash(ByteView(data_).subspan(3))) + "\n");
  if (run("hopsum --direct file").status == 0) {
    EXPECT_EQ(output_of(command + " --direct file"), digest_);
  }
  EXPECT_THAT(daemon.err(), ::testing::AllOf(HasSubstr("MapFile"), Not(HasSubstr("\"Hash"))));
  EXPECT_EQ(times_open("file"), 0);
  EXPECT_EQ(output_of("stat -c %a *.sock *.fd"), "600\n600\n");

  EXPECT_EQ(output_of("cat file | " + command), digest_);
  EXPECT_EQ(output_of("rm *.fd; " + command + " file"), digest_);
  EXPECT_TRUE(eventually([&] { return daemon.err().find("HashLeaves") != std::string::npos; }));
}

TEST_F(Passing, TakesOnlyWhatTheClientHasProvedThatItMayRead) {
  if (run("command -v grpcurl").status != 0) GTEST_SKIP() << "no grpcurl";
  const Daemon daemon(scratch_);
  output_of("mkfifo fifo");
  const std::pair<std::string, int> refused[] = {{path_, O_PATH},
                                                 {path_, O_WRONLY},
                                                 {scratch_.path(), O_RDONLY},
                                                 {scratch_.path("fifo"), O_RDWR},
                                                 {"/dev/zero", O_RDONLY}};
  for (const auto& [path, flags] : refused)
    EXPECT_THAT(use(daemon, pass(daemon, Descriptor(open(path.c_str(), flags | O_CLOEXEC)).get())).err,
                HasSubstr("open for reading"))
        << path;

  const Descriptor file(open(path_.c_str(), O_RDONLY | O_CLOEXEC));
  evict(path_);
  const int flags = fcntl(file.get(), F_GETFL);
  const std::string ticket = pass(daemon, file.get());
  EXPECT_THAT(use(daemon, ticket).out, HasSubstr("\"digest\""));
  EXPECT_EQ(fcntl(file.get(), F_GETFL), flags);
  EXPECT_THAT(use(daemon, ticket).err, HasSubstr("unknown, used or too old"));
}

TEST_F(Passing, NeedsTheTokenAndCountsAgainstALimit) {
  scratch_.write("token", "word");
  const Daemon daemon(scratch_, "--token-file token --memory 128M");
  {
    const Descriptor file(open(path_.c_str(), O_RDONLY | O_CLOEXEC));
    EXPECT_THAT(pass(daemon, file.get(), "ward"), HasSubstr("the token is missing or wrong"));
    ASSERT_TRUE(eventually([&] { return times_open("file") == 1; }));
    for (int count = 0; count < 32; ++count) ASSERT_EQ(pass(daemon, file.get(), "word")[0], 0);
    EXPECT_THAT(pass(daemon, file.get(), "word"), HasSubstr("limit of 32 descriptors"));
  }
  const std::string command = "hopsum file --no-names --token-file token --server " + daemon.address();
  EXPECT_EQ(output_of(command + " --patience 0"), digest_);
  expect_failure(command + " --write-map map --patience 0.1", 1, "limit of 32 descriptors");
  Process waiting(scratch_.path(), command + " --write-map map");
  let_the_clock_tick();
  channels_.clear();
  EXPECT_EQ(waiting.wait().out, digest_);
  EXPECT_TRUE(eventually([&] { return times_open("file") == 0; }));
}

using Retrying = Passing;

TEST_F(Retrying, MovesAnyRepeatableWorkToAnotherDaemon) {
  const Daemon survivor(scratch_, "--root .");
  const ByteView small = ByteView(data_).first(100);
  const std::function<void(Client&)> jobs[] = {
      [&](Client& client) { EXPECT_EQ(client.hash(small).digest, hash(small)); },
      [&](Client& client) { EXPECT_EQ(client.hash(data_, {kTurboShake128}).digest, hash(data_, {kTurboShake128})); },
      [&](Client& client) { EXPECT_EQ(client.hash_file(path_).digest, hash(data_)); },
      [&](Client& client) {
        EXPECT_EQ(client.hash_server_file(path_, {kTurboShake128}).digest, hash(data_, {kTurboShake128}));
      },
      [&](Client& client) { EXPECT_EQ(client.find_duplicates(Bytes(64), 32).size(), 1); }};
  for (const auto& job : jobs) {
    std::optional<Daemon> doomed(std::in_place, scratch_, "--root .");
    Client client({.servers = {doomed->address(), survivor.address()}});
    doomed->signal(SIGSTOP);
    const std::jthread running([&] { EXPECT_NO_THROW(job(client)); });
    let_the_clock_tick();
    doomed.reset();
  }
}

// Without the cancellation, each would wait for an hour.
TEST_F(Retrying, EndsWhenTheEngineIsCancelled) {
  const std::function<void(Client&)> jobs[] = {
      [&](Client& client) { client.hash(ByteView(data_).first(100)); },
      [&](Client& client) { client.hash(data_); },
      [&](Client& client) { client.hash(data_, {kTurboShake128}); },
      [&](Client& client) { client.hash_file(path_); },
      [&](Client& client) { client.hash_server_file(path_); },
      [&](Client& client) { client.hash_server_tree({scratch_.path()}); },
      [&](Client& client) { client.map_server_file(path_, nullptr); },
      [&](Client& client) { client.walk_server_folder({scratch_.path()}, [](const ServerEntry& /*entry*/) {}); },
      [&](Client& client) { client.find_duplicates(Bytes(64), 32); }};
  const auto is_cancelled = ::testing::Throws<Error>(::testing::Property(&Error::kind, ErrorKind::kCancelled));
  const auto expect_cancelled = [&](Engine& engine, const std::function<void()>& work) {
    std::future<void> running = std::async(std::launch::async, work);
    let_the_clock_tick();
    engine.cancel();
    EXPECT_THAT([done = running.share()] { done.get(); }, is_cancelled);
  };
  for (const auto& [signal, listen] :
       {std::pair{SIGKILL, ""}, {SIGSTOP, ""}, {SIGSTOP, "--listen 127.0.0.1:0 --insecure"}}) {
    Daemon daemon(scratch_, std::string("--root . ") + listen);
    const ClientOptions options{.servers = {daemon.address()}, .patience = std::chrono::hours(1)};
    std::list<Client> clients;
    for (size_t count = 0; count < std::size(jobs); ++count) clients.emplace_back(options);
    daemon.signal(signal);
    for (const auto* job = jobs; Client& client : clients) expect_cancelled(client, [&] { (*job++)(client); });
    Engine greeter({.backend = Backend::kCpu});
    if (signal == SIGSTOP) expect_cancelled(greeter, [&] { hopsum_connect(options, greeter); });
  }
}

TEST_F(Retrying, WaitsForRoomButNotForWhatCanNeverFit) {
  const Daemon daemon(scratch_, "--memory 128M");
  Client client({.servers = {daemon.address()}, .patience = std::chrono::hours(1)});
  EXPECT_THAT([&] { client.find_duplicates(ByteView(data_).first(16 * kMiB), 32); },
              fails_with("digests to group at once"));
  const std::string slow =
      "(until [ -e go ]; do sleep 0.1; done; echo x) | hopsum --no-names --server " + daemon.address();
  Process crowd(scratch_.path(), "for i in {1..20}; do " + slow + " & done | uniq -c | xargs");
  EXPECT_TRUE(eventually([&] { return daemon.err().find("it is busy") != std::string::npos; }));
  scratch_.write("go", "");
  EXPECT_EQ(crowd.wait().out, "20 " + digest_of("x\n") + "\n");
}

}  // namespace
}  // namespace hopsum::test
