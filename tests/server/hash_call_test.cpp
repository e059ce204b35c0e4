#include "calls/call_table.h"
#include "server/harness.h"

namespace hopsum::test {
namespace {

using server::make_hash_call;
using v1::HashRequest;

std::string header(
    const Algorithm& algorithm = kKt128, const std::function<void(v1::Function&)>& more = [](v1::Function&) {}) {
  return request<HashRequest>([&](auto& r) {
    r.mutable_header()->set_algorithm(static_cast<v1::Algorithm>(algorithm.id));
    more(*r.mutable_header());
  });
}
std::string data_part(ByteView bytes) {
  return request<HashRequest>([&](auto& r) { r.set_data(chars_of(bytes)); });
}
std::string zeros(int64_t count) {
  return request<HashRequest>([&](auto& r) { r.set_zero_bytes(count); });
}
std::string cvs(ByteView bytes) {
  return request<HashRequest>([&](auto& r) { r.set_chaining_values(chars_of(bytes)); });
}
std::string end(int64_t total, const std::string& custom = "") {
  return request<HashRequest>([&](auto& r) {
    r.mutable_end()->set_total_bytes(total);
    r.mutable_end()->set_customization(custom);
  });
}

// What the protocol says a sequence of requests means: a digest, or nothing if it is invalid.
std::optional<std::string> model(const std::vector<std::string>& requests,
                                 const std::map<std::string, Bytes>& leaves_of) {
  std::optional<Parameters> parameters;
  Bytes message;
  for (size_t index = 0; index < requests.size(); ++index) {
    HashRequest part;
    if (!part.ParseFromString(requests[index]) || part.has_header() != (index == 0)) return {};
    if (part.has_header()) {
      if (requests[0] != header(kKt128) && requests[0] != header(kTurboShake128))
        throw std::domain_error("beyond the model");
      parameters = Parameters{*find_algorithm(part.header().algorithm())};
    } else if (part.has_data()) {
      message.insert(message.end(), part.data().begin(), part.data().end());
    } else if (part.has_zero_bytes()) {
      if (part.zero_bytes() < 0) return {};
      if (part.zero_bytes() > 1 << 22) throw std::domain_error("beyond the model");
      message.resize(message.size() + part.zero_bytes());
    } else if (part.has_chaining_values()) {
      if (!parameters->algorithm.is_tree() || message.empty() || message.size() % kChunkSize != 0 ||
          part.chaining_values().size() % 32 != 0)
        return {};
      if (!leaves_of.contains(part.chaining_values())) throw std::domain_error("beyond the model");
      std::ranges::copy(leaves_of.at(part.chaining_values()), std::back_inserter(message));
    } else {
      if (!part.has_end() || index + 1 != requests.size() ||
          std::cmp_not_equal(part.end().total_bytes(), message.size()))
        return {};
      if (!parameters->algorithm.is_tree() && !part.end().customization().empty()) return {};
      parameters->customization = copy_of(bytes_of(part.end().customization()));
      return std::string(chars_of(hash(message, *parameters)));
    }
  }
  return {};
}

TEST_F(CallTest, HashTakesDataZerosAndChainingValuesAndCountsThemApart) {
  Bytes message = random_bytes(5 * kMiB + 17);
  std::fill(&message[kMiB], &message[2 * kMiB], 0);
  const ByteView all = message;
  ASSERT_EQ(run(make_hash_call, {header(kKt256), data_part(all.first(1000)), data_part(all.subspan(1000, kMiB - 1000)),
                                 zeros(kMiB), cvs(hash_leaves(all.subspan(2 * kMiB, kMiB), kKt256)),
                                 data_part(all.subspan(3 * kMiB)), end(message.size(), "c")})
                .code,
            Code::kOk);
  const auto result = response<v1::HashResponse>();
  EXPECT_EQ(hex(bytes_of(result.digest())), hex(expected_digest(message, {kKt256, 64, {'c'}})));
  Usage usage;
  for (const v1::BackendUsage& entry : result.usage()) usage[entry.backend()] = entry.input_bytes();
  EXPECT_EQ(usage, (Usage{{"cpu", 3 * kMiB + 17}, {"supplied", kMiB}, {"zeros", kMiB}}));
}

TEST_F(CallTest, HashGivesNoDigestForABrokenStream) {
  const std::string some = data_part(pattern(10));
  const std::pair<std::vector<std::string>, const char*> cases[] = {
      {{}, "before its end"},
      {{header(), some}, "before its end"},
      {{some, end(10)}, "first request"},
      {{header(), header()}, "only one header"},
      {{header(), some, end(11)}, "states 11 bytes, but 10"},
      {{header(), some, end(10), some}, "after the end"},
      {{header(), "", end(0)}, "no part"},
      {{header(), some.substr(0, 7)}, "not a valid"},
      {{header(), zeros(-1)}, "negative"},
      {{header(), cvs(Bytes(32))}, "non-zero multiple"},
      {{header(), zeros(8192), cvs(Bytes(31))}, "whole number"},
      {{header(kKoala)}, "no algorithm 6"},
      {{header(kTurboShake128), end(0, "c")}, "no customization"},
      {{header(kTurboShake128, [](auto& f) { f.set_domain(0x101); })}, "01 to 7F"},
      {{header(kKt128, [](auto& f) { f.set_output_bytes(0); })}, "at least 1"},
      {{header(kKt128, [](auto& f) { f.set_customization("a"); }), end(0, "b")}, "both"}};
  for (const auto& [requests, words] : cases) expect_refused(make_hash_call, requests, Code::kInvalidArgument, words);
}

TEST_F(CallTest, HashNamesTheLimitThatIsPassed) {
  const auto refused = [&](const std::vector<std::string>& requests, const char* words) {
    expect_refused(make_hash_call, requests, Code::kResourceExhausted, words);
  };
  refused({header(), zeros(INT64_MAX)}, "bytes of zeros");
  refused({header(kTurboShake128), zeros(int64_t{1} << 37)}, "bytes of zeros");
  refused({header(kKt128, [](auto& f) { f.set_output_bytes(kMiB + 1); })}, "1048576 bytes of output");
  refused({header(), end(0, std::string(kMiB + 1, 'c'))}, "bytes of customization");
}

TEST_F(CallTest, HashStopsWhenCancelled) {
  for (const std::string& work : {zeros(int64_t{1} << 44), data_part(random_bytes(4 * kMiB))}) {
    FakeClient client(context_, make_hash_call);
    client.send(header());
    client.send(work);
    EXPECT_EQ(client.cancel().code, Code::kCancelled);
    EXPECT_TRUE(client.responses.empty());
  }
}

TEST_F(CallTest, HashAgreesWithTheProtocolOnFuzzedStreams) {
  std::mt19937_64 random(15);
  const Bytes leaf = random_bytes(kChunkSize);
  const std::map<std::string, Bytes> leaves_of{{std::string(chars_of(hash_leaves(leaf))), leaf}, {"", {}}};
  int digests = 0, refusals = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::vector<std::string> requests{header(trial % 5 == 0 ? kTurboShake128 : kKt128)};
    size_t total = 0;
    for (size_t parts = random() % 5; parts > 0; --parts) {
      const size_t kind = random() % 5, size = kind == 0           ? kChunkSize
                                               : random() % 2 == 0 ? random() % 3 * kChunkSize
                                                                   : random() % 300;
      requests.push_back(kind == 0   ? cvs(hash_leaves(leaf))
                         : kind == 1 ? zeros(size)
                                     : data_part(random_bytes(size, trial)));
      total += size;
    }
    requests.push_back(end(total, std::string(random() % 2, 'c')));

    // Joined requests and flipped bytes near the start are what would fool the quick path for data.
    std::string& victim = requests[random() % requests.size()];
    const std::string other = requests[random() % requests.size()];
    switch (random() % 7) {
      case 0:
        victim[random() % std::min<size_t>(victim.size(), 4)] ^= static_cast<char>(1 << random() % 8);
        break;
      case 1:
        victim.resize(random() % victim.size());
        break;
      case 2:
        victim += other;
        break;
      case 3:
        victim += "\x78\x01";
        break;  // a field that this version does not know
      case 4:
        requests.insert(requests.begin() + random() % requests.size(), other);
        break;
      default:
        break;
    }
    try {
      const std::optional<std::string> expected = model(requests, leaves_of);
      const server::Status status = run(make_hash_call, requests);
      ASSERT_EQ(status.code == Code::kOk, expected.has_value()) << trial << " " << status.message;
      ASSERT_EQ(responses_.size(), expected ? 1 : 0);
      ASSERT_TRUE(!expected || response<v1::HashResponse>().digest() == *expected) << trial;
      ++(expected ? digests : refusals);
    } catch (const std::domain_error&) {
      EXPECT_NE(run(make_hash_call, requests).code, Code::kInternal);
    }
  }
  EXPECT_GT(digests, 400);
  EXPECT_GT(refusals, 400);
}

TEST_F(CallTest, AStalledCallGivesWayOnlyWhenItsPlaceIsNeeded) {
  for (const bool patient : {true, false}) {
    server::CallTable table(context_, std::chrono::milliseconds(patient ? 3'600'000 : 1));
    std::deque<FakeClient> clients;
    while (clients.size() < context_.limits.calls())
      ASSERT_EQ(table.admit(clients.emplace_back(context_, make_hash_call).call).code, Code::kOk);
    usleep(5000);
    const server::Status status = table.admit(clients.emplace_back(context_, make_hash_call).call);
    EXPECT_THAT(status.message, HasSubstr(patient ? "32 concurrent calls" : ""));
    EXPECT_EQ(status.code, patient ? Code::kUnavailable : Code::kOk);
    EXPECT_EQ(table.drain({}), context_.limits.calls());
    EXPECT_THAT(clients[0].wait().message, HasSubstr(patient ? "shutting down" : "stalled"));
    EXPECT_EQ(table.admit(clients.back().call).code, Code::kUnavailable);
  }
}

}  // namespace
}  // namespace hopsum::test
