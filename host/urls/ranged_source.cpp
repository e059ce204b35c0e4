// An object of which any range can be fetched, on any number of connections at once.
#include <algorithm>
#include <deque>
#include <future>

#include "urls/object.h"

namespace hopsum::urls {
namespace {

// Reading in order starts with little, in case the reader wants no more, and works up to this.
constexpr uint64_t kFirstPieceSize = uint64_t{256} << 10, kMaxPieceSize = uint64_t{2} << 20, kMaxPiecesAhead = 8;

class RangedSource : public Source {
 public:
  explicit RangedSource(Object object) : object_(std::move(object)), size_(*object_.size) {}
  RangedSource(const RangedSource&) = delete;
  RangedSource& operator=(const RangedSource&) = delete;
  ~RangedSource() override { is_unwanted_ = true; }

  std::optional<uint64_t> size() const override { return size_; }
  uint64_t disk() const override { return kNetworkDisk; }
  bool is_cached(uint64_t offset, uint64_t size) const override { return offset + size <= object_.start.size(); }

  void read(uint64_t offset, MutableBytes into) const override {
    if (offset > size_ || into.size() > size_ - offset) throw Error(ErrorKind::kIo, "it ends too soon");
    const ByteView kept = ByteView(object_.start).subspan(std::min<uint64_t>(offset, object_.start.size()));
    uint64_t done = std::min(kept.size(), into.size());
    std::copy_n(kept.begin(), done, into.begin());
    const Request request{.url = object_.url, .stop = &is_unwanted_};
    const auto fetch_rest = [&] {
      while (done < into.size()) fetch(request, offset, into, done);
    };
    if (done < into.size()) object_.client->retry(request, fetch_rest, done);
  }

  size_t read_next(MutableBytes into, const std::atomic<bool>* stop) override {
    size_t done = 0;
    while (done < into.size() && (!unread_.empty() || take_next_piece(stop))) {
      const size_t count = std::min(into.size() - done, unread_.size());
      std::copy_n(unread_.begin(), count, &into[done]);
      unread_ = unread_.subspan(count);
      done += count;
    }
    return done;
  }

 private:
  // A server may send less of a range than was asked for.
  void fetch(const Request& request, uint64_t offset, MutableBytes into, uint64_t& done) const {
    Reply reply = object_.ask_again(request, ContentRange{offset + done, offset + into.size(), size_});
    if (reply.head.status != 206) throw Transient("the server no longer sends ranges");
    for (const uint64_t end = reply.head.range().end - offset; done < end;) {
      const size_t count = reply.read(into.subspan(done, end - done));
      if (count == 0) throw Transient("the reply was cut short");
      done += count;
    }
    try {
      reply.expect_end();
    } catch (const Transient&) {
      return;  // every byte has come
    }
  }

  bool take_next_piece(const std::atomic<bool>* stop) {
    while (requested_ < size_ && ahead_.size() <= std::min(2 * pieces_taken_, kMaxPiecesAhead - 1)) {
      const uint64_t size = std::min(std::clamp(requested_, kFirstPieceSize, kMaxPieceSize), size_ - requested_);
      ahead_.push_back(std::async(std::launch::async, [this, offset = requested_, size] {
        Bytes piece(size);
        read(offset, piece);
        return piece;
      }));
      requested_ += size;
    }
    if (ahead_.empty()) return false;
    while (ahead_.front().wait_for(Waiting::kStep) != std::future_status::ready) {
      if (stop != nullptr && *stop) return false;
    }
    unread_ = ahead_.front().get();
    piece_ = std::move(ahead_.front());
    ahead_.pop_front();
    ++pieces_taken_;
    return true;
  }

  const Object object_;
  const uint64_t size_;
  std::atomic<bool> is_unwanted_ = false;

  // For `read_next`. A piece that has failed stays at the front, and throws again.
  ByteView unread_ = object_.start;
  uint64_t requested_ = object_.start.size(), pieces_taken_ = 0;
  std::shared_future<Bytes> piece_;
  std::deque<std::shared_future<Bytes>> ahead_;
};

}  // namespace

std::shared_ptr<Source> ranged_source(Object object) { return std::make_shared<RangedSource>(std::move(object)); }

}  // namespace hopsum::urls
