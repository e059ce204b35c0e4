// A file from a web server that gives no ranges, or nothing to tie them together with. It is read as one reply.
#include <algorithm>

#include "hopsum/hasher.h"
#include "urls/object.h"

namespace hopsum::urls {
namespace {

class StreamSource : public Source {
 public:
  StreamSource(Object object, bool may_lack_end, std::function<void(const Bytes&)> on_end)
      : object_(std::move(object)), may_lack_end_(may_lack_end), on_end_(std::move(on_end)) {
    object_.start = {};
  }

  uint64_t disk() const override { return kNetworkDisk; }

  void read(uint64_t /*offset*/, MutableBytes /*into*/) const override { throw no_ranges(); }

  size_t read_next(MutableBytes into, const std::atomic<bool>* stop) override {
    const uint64_t first = position_;
    const Request request{.url = object_.url, .stop = stop, .is_stream = true};
    const auto go_on = [&] {
      if (!reply_) begin(request);
      Reply reply = std::move(*reply_);
      reply_.reset();  // so that a failure drops it
      while (!has_ended_ && position_ - first < into.size()) take(reply, into.subspan(position_ - first));
      if (!has_ended_) reply_.emplace(std::move(reply));
    };
    if (!has_ended_) object_.client->retry(request, go_on, position_);
    return position_ - first;
  }

 private:
  void begin(const Request& request) {
    const bool may_resume = position_ > 0 && !object_.entity_tag.empty() && position_ < object_.size;
    Reply reply = object_.ask_again(
        request, may_resume ? std::optional(ContentRange{position_, *object_.size, {}}) : std::nullopt);
    if (reply.head.status == 200) {
      if (!object_.size) object_.size = reply.head.length();
      if (!object_.size && !reply.head.is_chunked() && !may_lack_end_) {
        throw Error(ErrorKind::kIo,
                    "the server marks its end only by closing the connection, so a part could pass for the whole; it "
                    "can only be checked against a digest");
      }
      pass_over_what_was_given(reply);
    }
    reply_.emplace(std::move(reply));
  }

  // The caller has those bytes already. If the new reply starts with the same ones, all that it gets is that reply's.
  void pass_over_what_was_given(Reply& reply) {
    if (position_ == 0) return;
    Hasher again(kKt128);
    Bytes room(std::min<uint64_t>(position_, kSliceSize));
    for (uint64_t left = position_; left > 0;) {
      const size_t count = reply.read(MutableBytes(room).first(std::min<uint64_t>(left, room.size())));
      if (count == 0) throw Transient("the reply was cut short");
      again.absorb(ByteView(room).first(count));
      left -= count;
    }
    if (digest_so_far(again) != digest_so_far(given_)) throw file_changed();
  }

  static Bytes digest_so_far(Hasher hasher) {
    hasher.finish();
    return HashOutput::of(std::move(hasher)).first(kKt128.default_length);
  }

  void take(Reply& reply, MutableBytes into) {
    const size_t count = reply.read(into);
    if (count == 0 && object_.size && position_ < *object_.size) throw Transient("the reply was cut short");
    if (object_.size && position_ + count > *object_.size) throw file_changed();
    given_.absorb(into.first(count));
    position_ += count;
    if (count == 0) on_end_(digest_so_far(given_));
    has_ended_ = count == 0;
  }

  Object object_;
  const bool may_lack_end_;
  const std::function<void(const Bytes&)> on_end_;
  std::optional<Reply> reply_;
  Hasher given_{kKt128};
  uint64_t position_ = 0;
  bool has_ended_ = false;
};

}  // namespace

std::shared_ptr<Source> stream_source(Object object, bool may_lack_end, std::function<void(const Bytes&)> on_end) {
  return std::make_shared<StreamSource>(std::move(object), may_lack_end, std::move(on_end));
}

}  // namespace hopsum::urls
