#include "calls/wire.h"

namespace hopsum::server {
namespace {

// An index takes at most 5 bytes, and each brings at most 40 of its group's: a response stays under 4 MiB.
constexpr size_t kIndicesPerResponse = 65536;

class DuplicatesCall : public Call {
 public:
  using Call::Call;

 private:
  void handle(Range request) override {
    v1::FindDuplicatesRequest message;
    parse(request, message);
    if (digest_size_ == 0) digest_size_ = non_negative(message.digest_bytes(), "digest_bytes");
    if (digest_size_ < kMinGroupedDigestSize || digest_size_ > kMaxGroupedDigestSize)
      refuse("digest_bytes is from 16 to 64");
    if (message.digest_bytes() != 0 && std::cmp_not_equal(message.digest_bytes(), digest_size_))
      refuse("digest_bytes has changed");
    if (message.digests().size() % digest_size_ != 0) refuse("the digests are not a whole number");
    digests_.insert(digests_.end(), message.digests().begin(), message.digests().end());

    // In large steps, so that the holds themselves stay few.
    const uint64_t cost = digests_.size() / digest_size_ * Limits::grouping_cost(digest_size_);
    if (cost <= reserved_) return;
    if (cost > context_.grouped.limit) {
      throw Error(ErrorKind::kLimit, "over the limit of " + std::to_string(context_.limits.digests_to_group()) +
                                         " digests to group at once (32 bytes each), which --memory sets");
    }
    const uint64_t more = std::min(std::max(cost - reserved_, 4 * Limits::kKiB), context_.grouped.limit - reserved_);
    holds_.push_back(keep(context_.grouped, more));
    reserved_ += more;
  }

  void handle_end() override {
    if (digests_.empty()) {
      succeed();
      return;
    }
    at_end([this] { cancelled_ = true; });
    // Thrust brings its own threads and runs for seconds, so it stays off the workers.
    run_on_own_thread([this] { group(); });
  }

  void group() {
    const Groups groups = group_digests(context_.engine, digests_, digest_size_,
                                        {context_.gpu_grouping, &cancelled_, shared_from_this()});

    v1::FindDuplicatesResponse response;
    size_t room = kIndicesPerResponse;
    const auto send = [&] {
      response.set_backend(groups.backend);
      respond(response.SerializeAsString(), nullptr);
      response.Clear();
      room = kIndicesPerResponse;
    };
    for (size_t index = 0; index < groups.size() && !cancelled_; ++index) {
      for (std::span<const uint32_t> members = groups[index]; !members.empty();) {
        if (room < 2) send();
        v1::FindDuplicatesResponse::Group& group = *response.add_groups();
        group.set_digest(chars_of(ByteView(digests_).subspan(members[0] * digest_size_, digest_size_)));
        group.set_continued(members.size() < groups[index].size());
        const size_t count = std::min(room, members.size());
        group.mutable_indices()->Add(members.begin(), members.begin() + count);
        members = members.subspan(count);
        room -= count;
      }
    }
    send();
    succeed();
  }

  size_t digest_size_ = 0;
  Bytes digests_;
  std::vector<Hold> holds_;
  uint64_t reserved_ = 0;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace

std::shared_ptr<Call> make_duplicates_call(Context& context, Port& port) {
  return std::make_shared<DuplicatesCall>(context, port);
}

}  // namespace hopsum::server
