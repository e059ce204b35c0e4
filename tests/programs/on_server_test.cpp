// The daemon does the whole job, for data that the client cannot see.
#include <csignal>

#include "helpers/process.h"
#include "hopsum/client.h"

namespace hopsum::test {
namespace {

class OnServer : public ProgramTest {
 protected:
  OnServer() {
    std::mt19937_64 random(31);
    for (int file = 0; file < 60; ++file)
      scratch_.write("root/d/" + std::to_string(file % 7) + "/" + std::to_string(file),
                     random_bytes(size_t{3} << file % 20, file % 40));
    scratch_.write("root/d/new\nline\xFF", "{\"t\":1}\n{\"t\": 1}\n{\"t\":null}\n");
    scratch_.write("root/image", random_bytes(kMiB + 7));
    scratch_.overwrite("root/image", 40 * kMiB, random_bytes(3 * kMiB + 100));
    scratch_.write("key", "secret");
    scratch_.write("root/shards/0", "{\"t\":NaN,\"m\":{\"u\":\"x\"}}\noops\n{\"t\":1}\n");
    output_of("gzip -k root/shards/0");
    output_of(
        "cd root/d; mkdir empty; mkfifo fifo; ln -s 1 inside; ln -s nowhere dangling; ln 1/1 hard; cp -r 2 copy; cd "
        "..; "
        "mkdir linked; ln -s ../image linked/file; ln -s ../d/1 linked/folder; cp image rotten; "
        "printf rot | dd of=rotten bs=1 seek=9000 conv=notrunc status=none");
    let_the_clock_tick();
  }

  // Where that is allowed, the command runs with an empty file system over the data.
  Outcome run_blind(const std::string& command) const {
    const std::string script = scratch_.write("script", command);
    return run(can_hide_ ? "unshare -rm bash -e -o pipefail -c 'mount -t tmpfs none root; . " + script + "'"
                         : ". " + script);
  }

  // `command` has a @ where the route goes. Each step must succeed, unless `exits STATUS` is put before it.
  void expect_as_local(const std::string& command, const std::vector<std::string>& routes) const {
    const auto routed = [&](const std::string& route) {
      std::string text = command;
      for (size_t at = 0; (at = text.find('@')) != std::string::npos;) text.replace(at, 1, route);
      return R"(exits() { local status=0; "${@:2}" || status=$?; [ $status = $1 ]; }; rm -rf out; mkdir out; cd root; )" +
             text;
    };
    const Outcome local = run(routed(""));
    EXPECT_EQ(local.status, 0) << command << "\n" << local.err;
    EXPECT_FALSE(local.out.empty() && local.err.empty()) << command;
    for (const std::string& route : routes) {
      const Outcome remote = run_blind(routed(route));
      EXPECT_EQ(remote.status, 0) << command << "\n" << remote.err;
      EXPECT_EQ(remote.out, local.out) << command;
      EXPECT_EQ(remote.err, local.err) << command;
    }
  }

  const bool can_hide_ = run("unshare -rm mount -t tmpfs none .").status == 0;
};

TEST_F(OnServer, EveryModeGivesWhatALocalRunDoes) {
  const Daemon first(scratch_, "--root root"), second(scratch_, "--root root");
  output_of(
      "cd root; hopsum -r d -o ../m; sed '3s/^./0/; 4s/$/x/; 5s/$/ /' ../m >../off; hopsum image --write-map ../map "
      "--no-names >../sum");
  const std::string one = "--on-server --server " + first.address(), both = one + " --server " + second.address();
  for (const char* command :
       {"exits 1 hopsum @ image missing d ./d/../rotten",
        "exits 1 hopsum @ -r d missing d/empty image",
        "hopsum @ -r d --tag -a kt256 --key-file ../key -l 100",
        "hopsum @ -r d -a turboshake128 --include '1*' --exclude d/3",
        "exits 1 hopsum @ -r linked; exits 1 hopsum @ -rL linked d; exits 1 hopsum @ -rP linked",
        "hopsum @ -r d -o ../out/m; cat ../out/m",
        "exits 1 hopsum @ -r d late -o ../out/m; exits 1 hopsum @ -r d late -o ../out/m --resume",
        "exits 1 hopsum @ --tree d linked image; hopsum @ --tree -L linked --custom c",
        "grep -av '^\\\\' ../m | cut -c67- | hopsum @ --files-from -",
        "exits 1 hopsum @ -c ../off; exits 1 hopsum @ -c --json --ignore-missing <../off",
        "hopsum @ -c ../m --audit d; exits 1 hopsum @ -c ../off --audit d",
        "hopsum @ --compare d ../m; exits 1 hopsum @ --compare d/1 d/2; exits 1 hopsum @ --compare linked d",
        "hopsum @ --direct image -r d/1",
        "hopsum @ image --write-map ../out/map; hopsum --compare ../map ../out/map",
        "head -c 5000 ../map >../out/new.hopsum-part; hopsum @ image --write-map ../out/new --resume",
        ("hopsum @ image --check-map ../map --expect $(<../sum); "
         "for f in rotten d/0/0; do exits 1 hopsum @ $f --check-map ../map --expect $(<../sum); done"),
        "hopsum @ rotten --check-map ../map --range 40M:1G --json",
        "exits 1 hopsum-dedup find @ d d/2 missing --json; hopsum-dedup find @ --folders d",
        "hopsum-dedup estimate @ d image --chunk-size 4K; hopsum-dedup estimate @ --list d/4",
        ("exits 1 hopsum-dedup find @ --records --field t d/$'new\\nline\\xFF' image; "
         "hopsum-dedup find @ --lines d/1 --json"),
        ("hopsum-dedup find @ --records --field t --field m.u --bad-rows drop shards --against shards/0 --json "
         "--allow-absent-fields --removed ../out/r --save-digests ../out/s; cat ../out/r; "
         "hopsum-dedup find @ --records --field t --field m.u --bad-rows keep shards --against ../out/s"),
        ("exits 1 hopsum-dedup find @ --records shards; hopsum-dedup find @ d/copy --against d --save-digests "
         "../out/s; "
         "hopsum-dedup find @ d/2 --against ../out/s"),
        "for i in 1 2; do hopsum-dedup index @ d --index ../out/i; done; hopsum-dedup find @ d --index ../out/i"}) {
    expect_as_local(command, {one, both});
  }
}

TEST_F(OnServer, TakesNamesFromAFolderThatOnlyTheServerHas) {
  const Daemon daemon(scratch_, "--root root");
  EXPECT_EQ(output_of("export HOPSUM_SERVER=" + daemon.address() +
                      "; hopsum --on-server --server-dir $PWD/root/d -r 1 ../image"),
            output_of("cd root/d; hopsum -r 1 ../image"));
  EXPECT_EQ(output_of("HOPSUM_SERVER=unix:nothing hopsum key --backend cpu"), digest_of("secret") + "  key\n");
  expect_failure("HOPSUM_SERVER=unix:nothing hopsum key", 1, "cannot reach");
  expect_failure("hopsum-dedup find --lines root -o out --on-server --server " + daemon.address(), 2, "never sends");
  expect_failure("hopsum-dedup find --lines root --near 0.8 --on-server --server " + daemon.address(), 2, "no words");
}

TEST_F(OnServer, NothingLeavesTheRoots) {
  const Daemon daemon(scratch_, "--root root");
  scratch_.write("private/hidden", "x");
  output_of(
      "mkdir root/out; cd root/out; ln -s ../../private folder; ln -s ../../key file; ln -s ../../none dangling; ln -s "
      "$PWD/../../key absolute");
  for (const std::string command :
       {"hopsum -r root/out", "hopsum -rL root/out", "hopsum --tree root/out", "hopsum -r root/out/folder",
        "hopsum -r root/../private", "hopsum -r .", "hopsum root/out/file --write-map map",
        "hopsum-dedup find --lines -L root/out", "hopsum-dedup estimate root/out/folder/"}) {
    const Outcome outcome = run(command + " --on-server --server " + daemon.address());
    EXPECT_EQ(outcome.status, 1) << command;
    EXPECT_THAT(outcome.err,
                ::testing::AllOf(HasSubstr("not under any of the daemon's roots"), Not(HasSubstr("No such"))))
        << command;
    EXPECT_THAT(outcome.out + outcome.err,
                ::testing::AllOf(Not(HasSubstr("hidden")), Not(HasSubstr(digest_of("secret")))))
        << command;
  }
}

// The second daemon has a mount of its own over the root, as it would on another machine.
TEST_F(OnServer, RefusesDaemonsThatHaveSeparateCopies) {
  if (!can_hide_) GTEST_SKIP() << "cannot mount";
  output_of("hopsum -r root/d -o m; hopsum root/image --write-map map; cp -a root copy; cp -al root links");
  const Daemon first(scratch_, "--root root");
  for (const std::string seen : {"root", "copy", "links"}) {
    const std::string address = "unix:" + scratch_.path(seen + ".sock");
    const Process second(scratch_.path(), "exec unshare -rm bash -c 'mount --bind " + seen +
                                              " root && exec hopsumd --root root --listen " += address + "'");
    ASSERT_TRUE(eventually([&] { return second.err().find("listening") != std::string::npos; })) << second.err();
    const std::string both = " --on-server --server " + first.address() + " --server " + address;
    for (const std::string command :
         {"hopsum -c m", "hopsum -c m --audit root/d", "hopsum -r root/d", "hopsum --tree root/d/1",
          "hopsum root/image", "hopsum root/image -a turboshake128", "hopsum root/image --check-map map",
          "hopsum-dedup find root/d", "hopsum-dedup find --lines root/shards/0"}) {
      if (seen == "root") {
        output_of(command + both);
        continue;
      }
      const Outcome outcome = run(command + both);
      EXPECT_EQ(outcome.status, 1) << command;
      EXPECT_THAT(outcome.err, HasSubstr("do not see the same storage")) << command;
      EXPECT_EQ(outcome.out, "") << command;
    }
  }
}

// The reader holds the walk up, so that the daemon must die in the middle of it.
TEST_F(OnServer, AManifestIsWholeThoughADaemonIsKilled) {
  for (int file = 0; file < 8000; ++file)
    scratch_.write("root/many/" + std::to_string(file % 50) + "/" + std::to_string(file), std::to_string(file));
  const std::string command = "hopsum -r root/many -l 1000",
                    listen = "--root root --listen unix:" + scratch_.path("doomed");
  const std::string expected = output_of(command + " | cksum");
  const Daemon survivor(scratch_, "--root root");
  for (const std::string& other : {std::string(), " --server " + survivor.address()}) {
    std::optional<Daemon> doomed(std::in_place, scratch_, listen);
    std::string pipeline = "rm -f begun go; " + command + " --on-server --server ";
    pipeline +=
        doomed->address() + other + " | (head -c 1 | tee begun; until [ -e go ]; do sleep 0.02; done; cat) | cksum";
    output_of("rm -f begun");
    Process job(scratch_.path(), pipeline);
    ASSERT_TRUE(eventually([&] { return run("test -s begun").status == 0; }));
    doomed.reset();
    scratch_.write("go", "");
    if (other.empty()) doomed.emplace(scratch_, listen);
    const Outcome outcome = job.wait();
    EXPECT_EQ(outcome.out, expected) << outcome.err;
  }
}

TEST_F(OnServer, ServesTheClientLibrary) {
  const Daemon daemon(scratch_, "--root root");
  Client client({.servers = {daemon.address()}});
  const ServerFolder folder{scratch_.path("root/d")};
  EXPECT_EQ(hex(client.hash_server_tree(folder).digest) + "\n", output_of("hopsum --tree --no-names root/d"));
  EXPECT_THAT([&] { client.hash_server_tree({scratch_.path("root/linked")}); }, fails_with("a link to a"));
  EXPECT_THAT([&] { client.hash_server_tree({scratch_.path("root/linked")}); },
              ::testing::Throws<Error>(::testing::Property(&Error::remedy, "links")));
  EXPECT_THAT([&] { client.hash_server_tree({folder.path, {std::string(5 * kMiB, 'x')}}); },
              fails_with("bytes in a request"));

  const auto paths_after = [&](const std::optional<std::string>& after) {
    std::vector<std::string> paths;
    client.walk_server_folder(
        folder, [&](const ServerEntry& entry) { paths.push_back(entry.path); }, std::nullopt, after);
    return paths;
  };
  const std::vector<std::string> all = paths_after({});
  ASSERT_GT(all.size(), 70);
  for (auto last = all.begin(); last != all.end(); ++last)
    EXPECT_EQ(paths_after(*last), std::vector(last + 1, all.end())) << *last;
  client.walk_server_folder(folder, [&](const ServerEntry& entry) {
    if (entry.kind != ServerEntry::Kind::kFile) return;
    EXPECT_EQ(entry.result.digest, hash(bytes_of(scratch_.read("root/d/" + entry.path))));
  });

  struct Counter : Consumer {
    void on_chaining_values(ByteView cvs) override { stored += cvs.size() / 32; }
    void on_zero_leaves(uint64_t count) override { zeros += count; }
    uint64_t stored = 0, zeros = 0;
  };
  const auto leaves = std::make_shared<Counter>();
  EXPECT_EQ(client.map_server_file(scratch_.path("root/image"), leaves).digest,
            hash(bytes_of(scratch_.read("root/image"))));
  EXPECT_EQ(leaves->stored, 4 * 128);
  EXPECT_EQ(leaves->zeros, 39 * 128 - 1);
}

TEST_F(OnServer, ACorpusHasTheFilesThatItHasLocally) {
  const Daemon daemon(scratch_, "--root root");
  output_of(
      "cd root; mkdir -p in/{_temporary,y=2} table/_delta_log; seq 3 | tee in/{a,_temporary/a,y=2/b} >table/a; "
      "ln -s y=2 in/latest");
  expect_as_local("hopsum-dedup find @ --lines -L in; exits 1 hopsum-dedup find @ --lines table",
                  {"--on-server --server " + daemon.address()});
}

}  // namespace
}  // namespace hopsum::test
