#include <sys/stat.h>

#include <thread>

#include "server/harness.h"

namespace hopsum::test {
namespace {

namespace fs = std::filesystem;
using server::make_batch_call, server::make_duplicates_call, server::make_files_call, server::make_leaves_call;

const std::string kLeavesHeader = request<v1::HashLeavesRequest>([](auto& r) { r.mutable_header(); });
const std::string kBatchHeader = request<v1::HashBatchRequest>([](auto& r) { r.mutable_header(); });

std::string leaves(ByteView bytes) {
  return request<v1::HashLeavesRequest>([&](auto& r) { r.set_data(chars_of(bytes)); });
}

std::string range(const std::string& path, int64_t offset, int64_t length, const v1::FileVersion* version = nullptr) {
  return request<v1::HashLeavesRequest>([&](auto& r) {
    r.mutable_file_range()->set_path(path);
    r.mutable_file_range()->set_offset_bytes(offset);
    r.mutable_file_range()->set_length_bytes(length);
    if (version != nullptr) *r.mutable_file_range()->mutable_version() = *version;
  });
}

std::string packed(const std::vector<int32_t>& lengths, ByteView bytes) {
  return request<v1::HashBatchRequest>([&](auto& r) {
    r.mutable_packed()->set_first_id(100);
    r.mutable_packed()->mutable_lengths()->Add(lengths.begin(), lengths.end());
    r.mutable_packed()->set_data(chars_of(bytes));
  });
}

std::string files(const std::vector<std::string>& paths) {
  return request<v1::HashFilesRequest>([&](auto& r) { r.mutable_paths()->Add(paths.begin(), paths.end()); });
}

std::string digests(int size, ByteView bytes) {
  return request<v1::FindDuplicatesRequest>([&](auto& r) {
    r.set_digest_bytes(size);
    r.set_digests(chars_of(bytes));
  });
}

TEST_F(CallTest, HashLeavesAnswersInOrderAndNeverMixesVersions) {
  const Bytes content = random_bytes(3 * kMiB + 1);
  const ByteView all = content;
  const std::string path = scratch_.write("root/file", content);
  ASSERT_EQ(
      run(make_leaves_call, {kLeavesHeader, leaves(all.first(2 * kMiB)), leaves({}), range(path, kMiB, 2 * kMiB)}).code,
      Code::kOk);
  EXPECT_EQ(response<v1::HashLeavesResponse>(0).chaining_values(), chars_of(hash_leaves(all.first(2 * kMiB))));
  EXPECT_EQ(response<v1::HashLeavesResponse>(1).chaining_values(), "");
  EXPECT_EQ(response<v1::HashLeavesResponse>(2).chaining_values(), chars_of(hash_leaves(all.subspan(kMiB, 2 * kMiB))));

  const v1::FileVersion version = response<v1::HashLeavesResponse>(2).version();
  EXPECT_EQ(run(make_leaves_call, {kLeavesHeader, range(path, 0, kMiB, &version)}).code, Code::kOk);
  const std::string copy = scratch_.write("root/copy", content);
  fs::last_write_time(copy, fs::last_write_time(path));
  expect_refused(make_leaves_call, {kLeavesHeader, range(copy, 0, kMiB, &version)}, Code::kFailedPrecondition,
                 "different copies");
  expect_refused(make_leaves_call, {kLeavesHeader, range(path, 3 * kMiB, 8192)}, Code::kInvalidArgument,
                 "past the end");
  expect_refused(make_leaves_call, {kLeavesHeader, range(path, 1, 8192)}, Code::kInvalidArgument, "multiple of 8192");
  expect_refused(make_leaves_call, {kLeavesHeader, leaves(all.first(8193))}, Code::kInvalidArgument,
                 "multiples of 8192");
}

TEST_F(CallTest, HashBatchFailsOneItemAndNotItsNeighbours) {
  const Bytes bytes = random_bytes(2 * kMiB + 9001);
  const ByteView all = bytes, first = all.first(9000), huge = all.subspan(9000);
  const std::string items = request<v1::HashBatchRequest>([&](auto& r) {
    for (const ByteView item : {first, huge, ByteView()}) {
      auto& added = *r.mutable_items()->add_items();
      added.set_id(-static_cast<int64_t>(item.size()));
      added.set_data(chars_of(item));
    }
  });
  ASSERT_EQ(run(make_batch_call, {kBatchHeader, items, packed({9000, 2 * kMiB + 1, 0}, all), packed({}, {})}).code,
            Code::kOk);
  const std::string expected[] = {std::string(chars_of(expected_digest(first))),
                                  std::string(chars_of(expected_digest({})))};
  const auto listed = response<v1::HashBatchResponse>(0), together = response<v1::HashBatchResponse>(1);
  EXPECT_EQ(listed.results(0).id(), -9000);
  EXPECT_EQ(listed.results(0).digest(), expected[0]);
  EXPECT_THAT(listed.results(1).failure().message(), HasSubstr("bytes in an item"));
  EXPECT_EQ(listed.results(2).digest(), expected[1]);
  EXPECT_EQ(together.packed_digests(), expected[0] + expected[1]);
  EXPECT_EQ(together.results(0).id(), 101);
  EXPECT_EQ(responses_.size(), 3);

  expect_refused(make_batch_call, {kBatchHeader, packed({5, -5}, {})}, Code::kInvalidArgument, "negative");
  expect_refused(make_batch_call, {kBatchHeader, packed({5}, first)}, Code::kInvalidArgument, "add up to 5");
  expect_refused(make_batch_call, {kBatchHeader, packed(std::vector<int32_t>(65537), {})}, Code::kResourceExhausted,
                 "65536 items");
}

TEST_F(CallTest, HashFilesStaysUnderItsRoots) {
  const Bytes content = random_bytes(2 * kMiB);
  const std::string root = scratch_.path("root"), secret = scratch_.write("secret", "s");
  scratch_.write("root/sub/file", content);
  scratch_.write("rootless/file", "s");
  fs::create_symlink("sub/file", root + "/inner");
  fs::create_symlink("../secret", root + "/relative");
  fs::create_symlink(secret, root + "/absolute");
  fs::create_symlink("../nothing", root + "/dangling");
  mkfifo((root + "/fifo").c_str(), 0600);
  const std::vector<std::string> paths{root + "/sub/file",
                                       root + "/sub/../inner",
                                       root + "/missing",
                                       root + "/fifo",
                                       root + "/sub",
                                       "sub/file",
                                       secret,
                                       scratch_.path("nothing"),
                                       root + "/../secret",
                                       root + "/../nothing",
                                       root + "/relative",
                                       root + "/absolute",
                                       root + "/dangling",
                                       root + "less/file"};
  ASSERT_EQ(run(make_files_call, {files(paths)}).code, Code::kOk);
  ASSERT_EQ(responses_.size(), paths.size());
  std::vector<std::string> outcomes(paths.size());
  for (size_t index = 0; index < paths.size(); ++index) {
    const auto each = response<v1::HashFilesResponse>(index);
    outcomes.at(each.index()) = each.has_result() ? hex(bytes_of(each.result().digest())) : each.failure().message();
  }
  EXPECT_THAT(
      std::span(outcomes).first(6),
      ::testing::ElementsAre(hex(hash(content)), hex(hash(content)), HasSubstr("No such file"),
                             HasSubstr("not a regular file"), HasSubstr("Is a directory"), HasSubstr("absolute")));
  EXPECT_THAT(std::span(outcomes).subspan(6), ::testing::Each("the path is not under any of the daemon's roots"));
  EXPECT_THAT([&] { server::Roots().open_file(paths[0]); }, fails_with("no --root"));
}

TEST_F(CallTest, ARootThatIsReplacedServesNothingUnderItsOldName) {
  fs::rename(scratch_.path("root"), scratch_.path("old"));
  EXPECT_THAT([&] { roots_.open_file(scratch_.write("root/empty", "new")); }, fails_with("replaced"));
}

// ext4 gives the new folder the inode number of the old.
TEST_F(CallTest, ARootThatIsDeletedAndMadeAgainServesNothing) {
  fs::remove_all(scratch_.path("root"));
  EXPECT_THAT([&] { roots_.open_file(scratch_.write("root/empty", "new")); }, fails_with("replaced"));
  fs::remove_all(scratch_.path("root"));
  scratch_.write("outside/empty", "secret");
  fs::create_symlink("outside", scratch_.path("root"));
  EXPECT_THAT([&] { roots_.for_walk_of(scratch_.path("root")); }, fails_with("replaced"));
}

TEST_F(CallTest, CompareStorageTellsAnotherMountFromACopy) {
  for (const char* name : {"root/d/a", "root/d/deep/b", "root/d/deep/c"}) scratch_.write(name, "x");
  v1::CompareStorageRequest first;
  first.add_paths(scratch_.path("root/d"));
  first.add_paths(scratch_.path("outside"));
  ASSERT_EQ(run(server::make_storage_call, {first.SerializeAsString()}).code, Code::kOk);
  const auto marks = response<v1::CompareStorageResponse>().marks();
  ASSERT_EQ(marks.size(), 7);
  EXPECT_FALSE(marks[6].has_version() || marks[6].missing());

  // `change` turns this daemon's marks into those of another.
  const auto differs = [&](const std::function<void(v1::StorageMark&)>& change) {
    v1::CompareStorageRequest other;
    for (const v1::StorageMark& mark : marks) {
      *other.add_marks() = mark;
      if (mark.has_version()) change(*other.mutable_marks()->rbegin());
    }
    EXPECT_EQ(run(server::make_storage_call, {other.SerializeAsString()}).code, Code::kOk);
    return !response<v1::CompareStorageResponse>().differing_path().empty();
  };
  const auto on_a_network_mount = [](v1::StorageMark& mark) {
    mark.clear_machine();
    mark.mutable_version()->set_device(99);
    mark.mutable_version()->set_inode(mark.version().inode() + 1);
  };
  const auto with_later_change = [&](std::string_view ending) {
    return [=](v1::StorageMark& mark) {
      on_a_network_mount(mark);
      if (mark.path().ends_with(ending)) mark.mutable_version()->set_changed_nanos(mark.version().changed_nanos() + 1);
    };
  };
  EXPECT_FALSE(differs([](v1::StorageMark& /*mark*/) {}));
  EXPECT_FALSE(differs(on_a_network_mount));
  EXPECT_FALSE(differs(with_later_change("/a")));  // one file is being edited
  EXPECT_TRUE(differs(with_later_change("")));     // a copy that kept the modification times
  EXPECT_TRUE(differs([](v1::StorageMark& mark) {
    mark.clear_version();
    mark.set_missing(true);
  }));
  if (marks[0].machine().empty()) GTEST_SKIP() << "the scratch folder is not on a local disk";
  EXPECT_TRUE(differs([](v1::StorageMark& mark) { mark.set_machine("another, with a clone of the disk"); }));
}

TEST_F(CallTest, ARenameCannotLeadOutOfARoot) {
  scratch_.write("root/a/b/file", "");
  scratch_.write("outside/secret", "s");
  const std::jthread mover([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      fs::rename(scratch_.path("root/a/b"), scratch_.path("outside/b"));
      fs::rename(scratch_.path("outside/b"), scratch_.path("root/a/b"));
    }
  });
  for (int trial = 0; trial < 5000; ++trial) ASSERT_THROW(roots_.open_file(scratch_.path("root/a/b/../secret")), Error);
}

TEST_F(CallTest, FindDuplicatesSplitsLargeGroupsAndKeepsItsLimit) {
  Bytes many(16 * 70'000);
  many[0] = many[16 * 3] = 1;
  ASSERT_EQ(
      run(make_duplicates_call, {digests(16, ByteView(many).first(32)), digests(0, ByteView(many).subspan(32))}).code,
      Code::kOk);
  const auto first = response<v1::FindDuplicatesResponse>(0), second = response<v1::FindDuplicatesResponse>(1);
  EXPECT_THAT(first.groups(0).indices(), ::testing::ElementsAre(0, 3));
  EXPECT_TRUE(second.groups(0).continued());
  EXPECT_EQ(first.groups(1).indices_size() + second.groups(0).indices_size(), 69'998);

  expect_refused(make_duplicates_call, {digests(8, many)}, Code::kInvalidArgument, "16 to 64");
  expect_refused(make_duplicates_call, {digests(16, {}), digests(32, {})}, Code::kInvalidArgument, "changed");
  expect_refused(make_duplicates_call, std::vector(13, digests(32, many)), Code::kResourceExhausted,
                 "digests to group");
}

// Counts the bytes that are copied out of a request.
class WatchedRequest : public Source {
 public:
  explicit WatchedRequest(Range request) : request_(std::move(request)) {}

  void read(uint64_t offset, MutableBytes into) const override {
    copied += into.size();
    request_.part(offset, into.size()).read(into.data());
  }
  ByteView piece_at(uint64_t offset) const override { return request_.piece_at(offset); }

  mutable std::atomic<uint64_t> copied = 0;

 private:
  Range request_;
};

TEST_F(CallTest, OnlyWhatStraddlesTwoPiecesOfARequestIsCopied) {
  const Bytes data = random_bytes(2 * kMiB);
  const auto copied_by = [&](MakeCall make, const std::string& header, const std::string& request) {
    const auto watched = std::make_shared<WatchedRequest>(scattered(bytes_of(request), 64 << 10));
    FakeClient client(context_, make);
    client.send(header);
    client.send(Range{watched, 0, request.size()});
    EXPECT_EQ(client.close().code, Code::kOk);
    return watched->copied.load();
  };
  // One leaf in eight and one item in 64, and the request's own framing.
  EXPECT_LT(copied_by(make_leaves_call, kLeavesHeader, leaves(data)), data.size() / 7);
  EXPECT_LT(copied_by(make_batch_call, kBatchHeader, packed(std::vector(2048, 1024), data)), data.size() / 50);
}

TEST_F(CallTest, ResultsDoNotDependOnHowARequestIsCutIntoPieces) {
  Bytes data = random_bytes(50 * kChunkSize);
  std::fill_n(&data[3 * kChunkSize], 2 * kChunkSize, 0);
  const std::vector<int32_t> lengths{0, 1, 167, 0, 8192, 8193, 1000, 70'000, 0, 3, 20'000, 0};
  Bytes digests;
  ByteView rest = data;
  for (const int32_t length : lengths) {
    std::ranges::copy(expected_digest(rest.first(length)), std::back_inserter(digests));
    rest = rest.subspan(length);
  }
  const auto answer = [&](MakeCall make, const std::string& header, const std::string& request, size_t piece_size) {
    FakeClient client(context_, make);
    client.send(header);
    client.send(scattered(bytes_of(request), piece_size));
    EXPECT_EQ(client.close().code, Code::kOk);
    responses_ = client.responses;
  };
  // The leaves' request has four bytes of framing, so pieces of 8196 end exactly where the first leaf does.
  for (const size_t piece_size : {3, 1000, 8191, 8192, 8193, 8196, 20'000, 1 << 20}) {
    answer(make_leaves_call, kLeavesHeader, leaves(data), piece_size);
    EXPECT_EQ(response<v1::HashLeavesResponse>().chaining_values(), chars_of(hash_leaves(data))) << piece_size;
    answer(make_batch_call, kBatchHeader, packed(lengths, ByteView(data).first(data.size() - rest.size())), piece_size);
    EXPECT_EQ(response<v1::HashBatchResponse>().packed_digests(), chars_of(digests)) << piece_size;
  }
}

TEST_F(CallTest, HashBatchTakesEveryEncodingOfPackedItems) {
  using namespace std::string_literals;
  const std::string first_id = "\x08\x07", lengths = "\x12\x02\x01\x02", data = "\x1A\x03xyz";
  const auto wrapped = [](const std::string& fields) { return "\x1A"s + static_cast<char>(fields.size()) + fields; };
  const std::string encodings[] = {wrapped(first_id + lengths + data),
                                   wrapped(data + lengths + first_id),
                                   wrapped(first_id + "\x10\x01\x10\x02" + data),     // the lengths one by one
                                   wrapped(first_id + "\x1A\x01w" + lengths + data),  // the last data counts
                                   wrapped(first_id +
                                           "\x7D"
                                           "four" +
                                           lengths + data),                      // a field from a later version
                                   wrapped(first_id + data) + wrapped(lengths),  // two that merge
                                   wrapped(first_id) + wrapped("\x1A\x01w" + lengths + data)};
  const std::string expected =
      std::string(chars_of(expected_digest(bytes_of("x")))) + std::string(chars_of(expected_digest(bytes_of("yz"))));
  for (const std::string& encoding : encodings) {
    ASSERT_EQ(run(make_batch_call, {kBatchHeader, encoding}).code, Code::kOk) << hex(bytes_of(encoding));
    EXPECT_EQ(response<v1::HashBatchResponse>().packed_digests(), expected) << hex(bytes_of(encoding));
    EXPECT_EQ(response<v1::HashBatchResponse>().first_id(), 7);
  }
  expect_refused(make_batch_call, {kBatchHeader, wrapped(lengths + "\x1A\x04xyz")}, Code::kInvalidArgument,
                 "not a valid");
}

TEST_F(CallTest, EveryOtherCallSurvivesFuzzingAndCancellation) {
  const std::string path = scratch_.write("root/file", random_bytes(64 * kChunkSize));
  const std::pair<MakeCall, std::vector<std::string>> sound[] = {
      {make_leaves_call, {kLeavesHeader, leaves(pattern(kChunkSize)), range(path, 8192, 40 * 8192)}},
      {make_batch_call, {kBatchHeader, packed({3, 0, 9}, pattern(12)), packed({9000}, pattern(9000))}},
      {make_files_call, {files({path, path, path + "x", path})}},
      {make_duplicates_call, {digests(16, Bytes(64)), digests(0, pattern(32))}}};
  std::mt19937_64 random(16);
  for (int trial = 0; trial < 2000; ++trial) {
    auto [make, requests] = sound[trial % 4];
    std::string& victim = requests[random() % requests.size()];
    if (trial % 3 > 0) victim[random() % std::min<size_t>(victim.size(), 50)] = static_cast<char>(random());
    if (trial % 7 == 0) std::ranges::shuffle(requests, random);
    FakeClient client(context_, make);
    for (const std::string& each : requests) client.send(each);
    const server::Status status = random() % 4 == 0 ? client.cancel() : client.close();
    ASSERT_NE(status.code, Code::kInternal) << trial << " " << status.message;
  }
}

}  // namespace
}  // namespace hopsum::test
