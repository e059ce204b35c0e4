#include <csignal>
#include <thread>

#include "helpers/process.h"
#include "hopsum/client.h"
#include "hopsum/cuda.h"

namespace hopsum::test {
namespace {

class DaemonTest : public ProgramTest {
 protected:
  DaemonTest() { scratch_.write("a", "abc"); }

  void expect_served(const std::string& options) const {
    EXPECT_EQ(output_of("hopsum a --server " + options), digest_of("abc") + "  a\n");
  }
  void expect_turned_away(const std::string& options, const std::string& words) const {
    expect_failure("hopsum a --server " + options, 1, words);
  }

  void make_certificate(const std::string& name, const std::string& signer = "") const {
    output_of("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=" + name +
              " -keyout " + name + ".key -out " + name + ".pem" +
              (signer.empty()
                   ? ""
                   : " -addext subjectAltName=IP:127.0.0.1 -CA " + signer + ".pem -CAkey " + signer + ".key"));
  }

  std::string scrape(const Daemon& daemon) const {
    return output_of("exec 3<>/dev/tcp/127.0.0.1/" + daemon.logged("port") +
                     R"(; printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3; cat <&3)");
  }

  bool has_metric(const Daemon& daemon, const std::string& line) const {
    return eventually([&] { return scrape(daemon).find(line) != std::string::npos; });
  }

  bool lacks(const std::string& program) const { return run("command -v " + program).status != 0; }
};

TEST_F(DaemonTest, ListensPrivatelyByDefaultAndRestartsAfterAKill) {
  expect_turned_away("local", "cannot reach the daemon at local");
  for (int round = 0; round < 2; ++round) {
    const Daemon daemon(scratch_, "--listen local");
    expect_served("local");
    EXPECT_EQ(output_of("stat -c %a hopsum hopsum/hopsumd.sock"), "700\n600\n");
    expect_failure("hopsumd", 1, "another hopsumd");
  }
  expect_failure("chmod 777 hopsum; hopsumd", 1, "no one else can enter");
  expect_turned_away("local", "no one else can enter");
  expect_failure("hopsumd --listen unix:a", 1, "not a socket");
  const Daemon shared(scratch_, "--listen unix:shared --socket-group $(id -g)");
  EXPECT_EQ(output_of("stat -c %a shared"), "660\n");
}

TEST_F(DaemonTest, ServesTheClientLibrary) {
  const Daemon daemon(scratch_, "--root .");
  Client client({.servers = {daemon.address()}, .streams = 3});
  for (const KnownAnswer& answer : known_answers())
    EXPECT_TRUE(answer.matches(client.hash(answer.message, answer.parameters).digest)) << answer.line;
  const Bytes data = random_bytes(40 * kMiB + 1);
  const std::vector<ByteView> items{
      {}, ByteView(data).first(9000), ByteView(data).first(3 * kMiB), ByteView(data).first(9000)};
  const Bytes digests = client.hash_batch(items, {kM14}).digest;
  EXPECT_EQ(digests, hash_batch(items, {kM14}));
  EXPECT_EQ(client.find_duplicates(digests, 64), (std::vector<std::vector<uint32_t>>{{1, 3}}));
  for (const size_t size : {size_t{0}, kChunkSize, kChunkSize + 1, data.size()}) {
    const ByteView content = ByteView(data).first(size);
    EXPECT_EQ(client.hash_server_file(scratch_.write("file", content), {kKt256}).digest, hash(content, {kKt256}));
  }
  EXPECT_THAT([&] { client.hash_server_file("/etc/hostname"); }, fails_with("not under any"));
  EXPECT_THAT([&] { client.hash({}, {kKt128, 2 * kMiB}); }, fails_with("limit of 1048576 bytes of output"));
}

TEST_F(DaemonTest, RefusesToListenOnTcpUnprotected) {
  scratch_.write("token", "secret");
  expect_failure("hopsumd --listen 127.0.0.1:0", 2, "add --token-file or --tls-client-ca");
  expect_failure("hopsumd --listen 0.0.0.0:0 --token-file token", 2, "add --tls-cert and --tls-key");
  expect_failure("hopsumd --listen 127.0.0.1:0 --token-file /dev/null", 2, "empty");
  const Daemon open(scratch_, "--listen 127.0.0.1:0 --insecure");
  expect_served(open.address());
  expect_failure("hopsumd --insecure --listen " + open.address(), 1, "in use");
}

TEST_F(DaemonTest, WantsItsTokenOnEveryCallButHealth) {
  scratch_.write("token", "\xEF\xBB\xBFsecret-word\r\n\r\n");
  scratch_.write("clean", "secret-word");
  scratch_.write("wrong", "secret-wore");
  const Daemon daemon(scratch_, "--listen 127.0.0.1:0 --token-file token --log-level debug");
  expect_served(daemon.address() + " --token-file clean");
  expect_turned_away(daemon.address(), "needs a token");
  expect_turned_away(daemon.address() + " --token-file wrong", "token is wrong");
  if (lacks("grpcurl")) GTEST_SKIP() << "no grpcurl";
  const std::string grpcurl = "grpcurl -plaintext -d '{}' " + daemon.address() + " ";
  for (const char* method : {"Hash", "HashLeaves", "HashBatch", "HashFiles", "Walk", "DescribeFiles", "HashTree",
                             "MapFile", "HashPieces", "FindDuplicates", "CompareStorage", "GetInfo"}) {
    EXPECT_THAT(run(grpcurl + "hopsum.v1.HashService/" + method).err, HasSubstr("Unauthenticated")) << method;
  }
  EXPECT_THAT(output_of(grpcurl + "grpc.health.v1.Health/Check"), HasSubstr("\"SERVING"));
  EXPECT_THAT(daemon.err(), Not(HasSubstr("secret-wor")));
}

TEST_F(DaemonTest, VerifiesBothEndsOfTlsAndReloadsCertificates) {
  if (lacks("openssl")) GTEST_SKIP() << "no openssl";
  for (const char* authority : {"ca", "other"}) make_certificate(authority);
  for (const char* name : {"server", "client"}) make_certificate(name, "ca");
  make_certificate("stranger", "other");
  const Daemon daemon(scratch_,
                      "--listen 127.0.0.1:0 --tls-cert server.pem --tls-key server.key --tls-client-ca ca.pem");
  const std::string as_client = daemon.address() + " --tls-cert client.pem --tls-key client.key";
  expect_served(as_client + " --tls-ca ca.pem");
  for (const std::string& options :
       {daemon.address(), daemon.address() + " --tls-ca ca.pem", as_client + " --tls-ca other.pem",
        daemon.address() + " --tls-ca ca.pem --tls-cert stranger.pem --tls-key stranger.key"}) {
    expect_turned_away(options + " --patience 0", "cannot reach");
  }
  make_certificate("server", "other");
  EXPECT_TRUE(eventually([&] { return run("hopsum a --tls-ca other.pem --server " + as_client).status == 0; }));
  expect_failure("hopsumd --listen 127.0.0.1:0 --insecure --tls-cert server.pem --tls-key client.key", 2, "TLS");
}

TEST_F(DaemonTest, TakesANewTokenOnHangupAndKeepsTheOldIfThatIsBad) {
  for (const char* name : {"token", "old"}) scratch_.write(name, "first-word");
  scratch_.write("new", "second-word");
  scratch_.write("large", random_bytes(kMiB));
  Daemon daemon(scratch_, "--token-file token");
  const auto hang_up_with = [&](const std::string& token, const char* event) {
    scratch_.write("token", token);
    daemon.signal(SIGHUP);
    EXPECT_TRUE(eventually([&] { return daemon.err().find(event) != std::string::npos; })) << event;
  };
  hang_up_with("", "the token file is empty");
  expect_served(daemon.address() + " --token-file old");
  expect_turned_away(daemon.address(), "needs a token");
  hang_up_with("second-word", R"("reloaded","what":"token")");
  expect_turned_away(daemon.address() + " --token-file old", "token is wrong");
  output_of("hopsum large --write-map map --token-file new --server " + daemon.address());  // passes its descriptor
  EXPECT_THAT(daemon.err(), Not(HasSubstr("-word")));
  daemon.signal(SIGTERM);
  EXPECT_EQ(daemon.wait().status, 0);
}

TEST_F(DaemonTest, KeepsItsCertificatesUntilTheNewOnesAreGood) {
  if (lacks("openssl")) GTEST_SKIP() << "no openssl";
  for (const char* authority : {"ca", "other"}) make_certificate(authority);
  for (const char* name : {"server", "client"}) make_certificate(name, "ca");
  make_certificate("next", "other");
  output_of("cp ca.pem clients.pem");
  const Daemon daemon(scratch_,
                      "--listen 127.0.0.1:0 --tls-cert server.pem --tls-key server.key --tls-client-ca clients.pem");
  const auto hang_up_after = [&](const std::string& change, const char* event) {
    output_of(change);
    daemon.signal(SIGHUP);
    EXPECT_TRUE(eventually([&] { return daemon.err().find(event) != std::string::npos; })) << event;
  };
  const std::string as_before = daemon.address() + " --tls-cert client.pem --tls-key client.key --tls-ca ca.pem";
  const std::pair<const char*, const char*> mistakes[] = {
      {"cp next.pem server.pem", "server.key is not the key of server.pem"},
      {"rm server.key", "server.key: No such file"},
      {"head -c 200 other.pem >clients.pem; cp next.key server.key", "root certificates"}};
  for (const auto& [change, event] : mistakes) {
    hang_up_after(change, event);
    expect_served(as_before);
  }
  hang_up_after("cp other.pem clients.pem", R"("reloaded","what":"certificates")");
  expect_served(daemon.address() + " --tls-cert next.pem --tls-key next.key --tls-ca other.pem");
  expect_turned_away(daemon.address() + " --tls-cert client.pem --tls-key client.key --tls-ca other.pem",
                     "does not trust the client certificate");
}

TEST_F(DaemonTest, CountsAndLogsRefusedPathsWithoutNamingThem) {
  output_of("mkdir root; ln -s ../a root/private-link; seq -f private-%g 500 >list");
  const Daemon daemon(scratch_, "--root root --metrics 127.0.0.1:0");
  Client client({.servers = {daemon.address()}});
  EXPECT_THAT([&] { client.hash_server_tree({scratch_.path("root")}); }, fails_with("private-link"));
  const std::string command = "hopsum --on-server --server " + daemon.address();
  expect_failure(command + " --files-from list", 1, "not under any");
  expect_failure(command + " -r root", 1, "not under any");
  EXPECT_TRUE(has_metric(daemon, R"(hopsum_failed_paths_total{method="Walk",status="PERMISSION_DENIED"} 1)"));
  EXPECT_TRUE(
      has_metric(daemon, R"(hopsum_failed_paths_total{method="DescribeFiles",status="PERMISSION_DENIED"} 500)"));
  const std::string log = daemon.err();
  EXPECT_THAT(log, ::testing::ContainsRegex(R"("DescribeFiles","peer":"unix:[^"]*","status":"PERMISSION_DENIED")"));
  EXPECT_THAT(log, Not(HasSubstr("private")));
  EXPECT_LT(std::ranges::count(log, '\n'), 30);
}

TEST_F(DaemonTest, LetsARootBeUnmountedAndServesOnlyThatOneAgain) {
  if (run("unshare -rm mount -t tmpfs none .").status != 0) GTEST_SKIP() << "cannot mount";
  scratch_.write("script", R"(
    mkdir drive kept; echo underneath >drive/a; mount -t tmpfs none drive; printf abc >drive/a; mount --bind drive kept
    hopsumd --root drive --listen unix:$PWD/socket 2>log & trap "kill $!" EXIT
    until grep -q listening log; do sleep 0.02; done
    ask() { hopsum --no-names --on-server --server unix:$PWD/socket "$@" 2>&1; }
    ask -r drive
    until umount drive; do sleep 0.02; done
    ask drive/a || mount -t tmpfs none drive
    echo other >drive/a
    ask drive/a || mount --bind kept drive
    ask drive/a)");
  const std::string refusal = "hopsum: drive/a: the root has been unmounted or replaced[^\n]*\n";
  EXPECT_THAT(output_of("unshare -rm bash -e script"),
              ::testing::MatchesRegex(digest_of("abc") + "\n" + refusal + refusal + digest_of("abc") + "\n"));
}

// The name is not one that the client knows for loopback, so it must speak TLS, which this daemon does not.
TEST_F(DaemonTest, GetsNoTokenInTheClearUnlessItIsKnownToBeLocal) {
  scratch_.write("token", "secret");
  const Daemon daemon(scratch_, "--listen 127.0.0.1:0 --token-file token");
  expect_turned_away("ipv4:" + daemon.address(), "needs a token");
  expect_turned_away("ipv4:" + daemon.address() + " --token-file token",
                     "this client uses TLS, and the daemon does not");
}

TEST_F(DaemonTest, TakesSettingsFromAFileAndTheEnvironment) {
  scratch_.write("config", "\xEF\xBB\xBF# comment\r\nnum-threads = 7\r\n\r\nmemory = \"128M\"\r\n");
  const Daemon daemon(scratch_, "--config config");
  EXPECT_THAT(output_of("hopsum --devices --server " + daemon.address()), HasSubstr("7 threads"));
  expect_failure("HOPSUMD_LISTEN=127.0.0.1:0 hopsumd", 2, "--token-file");
  expect_failure("HOPSUMD_MEMORY=1K hopsumd", 2, "at least 128");
  const std::pair<std::string, const char*> mistakes[] = {
      {"tokenfile = 1", "bad: tokenfile: there is no such key"},
      {"[server]\nmemory = 1", "bad: [server]: there are no sections"},
      {"memory = \"lots\"", "bad: memory: 'lots' is not a size"},
      {"grace = \"soon\"", "bad: grace: 'soon' is not a time"},
      {"root = [\n\".\", # data\n\"absent\"\n]", "bad: root: Path does not exist: absent"},
      {"insecure = perhaps", "it takes true or false"},
      {"num_threads = [1, 2]", "bad: num_threads: it has several values"}};
  for (const auto& [text, words] : mistakes)
    expect_failure("hopsumd --config " + scratch_.write("bad", text), 2, words);
  scratch_.write("natural", "log_level = \"debug\"\rmemory = \"1.5G\"\rgrace = \"30s\"\r");
  const Daemon natural(scratch_, "--config natural");
  expect_served(natural.address());
  EXPECT_TRUE(eventually([&] { return !natural.logged("method").empty(); }));
}

TEST_F(DaemonTest, FreesAKilledClientsCallAndCountsIt) {
  const Daemon daemon(scratch_, "--metrics 127.0.0.1:0");
  expect_served(daemon.address() + " --streams 1");
  {
    const Process client(scratch_.path(), "yes | hopsum --server " + daemon.address());
    EXPECT_TRUE(has_metric(daemon, "hopsum_open_calls 1"));
  }
  for (const char* line :
       {"hopsum_open_calls 0", R"(hopsum_pool_used_bytes{pool="messages"} 0)",
        R"(hopsum_calls_total{method="Hash",status="OK"} 1)", R"(hopsum_call_seconds_count{method="Hash"} 2)"}) {
    EXPECT_TRUE(has_metric(daemon, line)) << line;
  }
}

TEST_F(DaemonTest, FinishesRunningCallsWhenToldToStop) {
  for (const bool in_time : {true, false}) {
    Daemon daemon(scratch_, std::string("--metrics 127.0.0.1:0 --grace ") + (in_time ? "60" : "0.2"));
    Process client(scratch_.path(),
                   "rm -f go; (until [ -e go ]; do sleep 0.02; done; printf abc) | hopsum --patience 0 --server " +
                       daemon.address());
    ASSERT_TRUE(has_metric(daemon, "hopsum_open_calls 1"));
    daemon.signal(SIGTERM);
    ASSERT_TRUE(eventually([&] { return !daemon.logged(in_time ? "open_calls" : "calls_cut_short").empty(); }));
    expect_turned_away(daemon.address(), in_time ? "shutting down" : "");
    if (in_time && !lacks("grpcurl")) {
      EXPECT_THAT(output_of("grpcurl -plaintext unix://" + daemon.address().substr(5) + " grpc.health.v1.Health/Check"),
                  HasSubstr("NOT_SERVING"));
    }
    scratch_.write("go", "");
    EXPECT_EQ(client.wait().out, in_time ? digest_of("abc") + "  -\n" : "");
    EXPECT_EQ(daemon.wait().status, 0);
  }
}

// The daemon is frozen with ranges under way, so that its death must lose some.
TEST_F(DaemonTest, StripingSurvivesTheDeathOfADaemon) {
  const Bytes data = random_bytes(64 * kMiB + 5);
  const std::string path = scratch_.write("big", data), listen = "--root . --listen unix:" + scratch_.path("doomed");
  const Daemon survivor(scratch_, "--root .");
  for (const bool alone : {true, false}) {
    for (const bool on_server : {true, false}) {
      std::optional<Daemon> doomed(std::in_place, scratch_, listen);
      ClientOptions options{.servers = {doomed->address()}, .streams = 2};
      if (!alone) options.servers.push_back(survivor.address());
      Client client(options);
      doomed->signal(SIGSTOP);
      const std::jthread job(
          [&] { EXPECT_EQ((on_server ? client.hash_server_file(path) : client.hash_file(path)).digest, hash(data)); });
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      doomed.reset();
      if (alone) doomed.emplace(scratch_, listen);
    }
  }
  std::optional<Daemon> only(std::in_place, scratch_);
  Client client({.servers = {only->address()}, .patience = std::chrono::milliseconds(200)});
  only.reset();
  EXPECT_THAT([&] { client.hash_file(path); }, fails_with("the daemon at unix:"));
}

TEST_F(DaemonTest, GpuServesEveryRoute) {
  if (const DeviceSurvey survey = cuda::find_devices(); survey.devices.empty()) GTEST_SKIP() << survey.why_none;
  const Bytes data = random_bytes(20 * kMiB + 5);
  scratch_.write("d/big", data);
  scratch_.write("d/small", "abc");
  const Daemon daemon(scratch_, "--backend gpu --root .");
  for (const char* route : {"<d/big", "< <(cat d/big)", "d/big --on-server", "d/big --on-server --streams 2", "-r d"}) {
    EXPECT_THAT(output_of("hopsum --json --server " + daemon.address() + " " + route),
                ::testing::AllOf(HasSubstr(hex(hash(data))), HasSubstr("\"gpu")))
        << route;
  }
}

}  // namespace
}  // namespace hopsum::test
