#include "calls/wire.h"
#include "core/sponges.h"

namespace hopsum::server {
namespace {

class CvCollector : public Consumer {
 public:
  explicit CvCollector(const Algorithm& algorithm) : algorithm_(algorithm) {}

  void on_bytes(ByteView /*bytes*/) override { throw std::logic_error("HashLeaves takes only whole leaves"); }
  void on_chaining_values(ByteView cvs) override { collected.append(chars_of(cvs)); }
  void on_zero_leaves(uint64_t count) override {
    for (; count > 0; --count) on_chaining_values(zero_leaf_cv(algorithm_));
  }

  std::string collected;

 private:
  const Algorithm& algorithm_;
};

class LeavesCall : public Call {
 public:
  using Call::Call;

 private:
  bool handle_data(const Range& data) override {
    hash({data, nullptr, {}});
    return true;
  }

  void handle(Range request) override {
    v1::HashLeavesRequest message;
    parse(request, message);
    if (message.has_header()) {
      begin(algorithm_of(message.header().algorithm()));
    } else if (message.has_data()) {
      handle_data(range_of(std::move(*message.mutable_data()), std::move(request)));
    } else if (message.has_file_range()) {
      if (message.file_range().offset_bytes() % kChunkSize != 0) refuse("a leaf starts at a multiple of 8192 bytes");
      hash(files_.resolve(context_, message.file_range()));
    } else {
      refuse("a request has no part");
    }
  }

  void handle_end() override {
    if (!operation_) refuse("the first request must be the header");
    operation_->close();
  }

  void begin(const Algorithm& algorithm) {
    if (operation_) refuse("a call has only one header");
    if (!algorithm.is_tree()) refuse("only KT128, KT256 and M14 have leaves");
    cv_size_ = algorithm.cv_size;
    collector_ = std::make_shared<CvCollector>(algorithm);
    const auto done = [this, self = shared_from_this()](const std::exception_ptr& error, const HashOutput& /*output*/) {
      guard([&] { error ? std::rethrow_exception(error) : succeed(); });
    };
    operation_.emplace(context_.engine.open(
        {algorithm},
        {.product = Product::kChainingValues, .consumer = collector_, .position = kChunkSize, .on_done = done}));
    at_end([this] { operation_->cancel(); });
  }

  void hash(FileRanges::Part part) {
    if (!operation_) refuse("the first request must be the header");
    if (part.range.size % kChunkSize != 0) refuse("leaves are whole multiples of 8192 bytes");
    check_limit(part.range.size, Limits::kLeafRangeSize, "bytes in a file range");
    // An open file counts too, so that a call cannot pile up descriptors.
    const Hold reply = hold(part.range.size / kChunkSize * cv_size_ + (part.file ? kSliceSize : 0));
    operation_->append(std::move(part.range));
    operation_->then([this, reply, file = part.file, version = part.version](Usage& usage) {
      v1::HashLeavesResponse response;
      if (file) {
        file->check_unchanged();
        *response.mutable_version() = version;
      }
      response.set_chaining_values(std::exchange(collector_->collected, {}));
      put_usage(std::exchange(usage, {}), *response.mutable_usage());
      respond(response.SerializeAsString(), reply);
    });
  }

  std::shared_ptr<CvCollector> collector_;
  std::optional<OpenOperation> operation_;
  FileRanges files_;
  size_t cv_size_ = 0;
};

}  // namespace

std::shared_ptr<Call> make_leaves_call(Context& context, Port& port) {
  return std::make_shared<LeavesCall>(context, port);
}

}  // namespace hopsum::server
