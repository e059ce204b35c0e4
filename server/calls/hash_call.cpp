#include "calls/wire.h"

namespace hopsum::server {
namespace {

class HashCall : public Call {
 public:
  using Call::Call;

 private:
  bool handle_data(const Range& data) override {
    expect_part();
    push(data);
    return true;
  }

  void handle(Range request) override {
    v1::HashRequest message;
    parse(request, message);
    if (message.has_header()) {
      begin(message.header());
      return;
    }
    expect_part();
    switch (message.part_case()) {
      case v1::HashRequest::kData:
        push(range_of(std::move(*message.mutable_data()), std::move(request)));
        return;
      case v1::HashRequest::kZeroBytes:
        push_zeros(non_negative(message.zero_bytes(), "zero_bytes"));
        break;
      case v1::HashRequest::kChainingValues:
        push_chaining_values(bytes_of(message.chaining_values()));
        break;
      case v1::HashRequest::kFileRange:
        push_file_range(message.file_range());
        break;
      case v1::HashRequest::kEnd:
        note_end(message.end());
        return;
      default:
        refuse("a request has no part");
    }
    // The request counts as held until its work is done, so that small ones cannot pile up.
    operation_->then([request](Usage& /*usage*/) {});
  }

  void handle_end() override {
    if (!ended_) refuse("the stream closed before its end request, so the message may be cut short");
    operation_->close(parameters_.customization);
  }

  void begin(const v1::Function& function) {
    if (operation_) refuse("a call has only one header");
    parameters_ = parameters_of(function);
    customization_hold_ = keep(context_.held, parameters_.customization.size());
    const auto done = [this, self = shared_from_this()](const std::exception_ptr& error, const HashOutput& output) {
      guard([&] {
        if (error) std::rethrow_exception(error);
        v1::HashResponse response;
        put_digest(output, parameters_, response);
        respond(response.SerializeAsString(), hold(parameters_.length));
        succeed();
      });
    };
    operation_.emplace(context_.engine.open(parameters_, {.on_done = done}));
    at_end([this] { operation_->cancel(); });
  }

  void expect_part() const {
    if (!operation_) refuse("the first request must be the header");
    if (ended_) refuse("a request came after the end");
  }

  void count(uint64_t bytes) {
    size_ += bytes;
    check_limit(size_, INT64_MAX, "bytes in a message");
  }

  void push(Range range) {
    count(range.size);
    operation_->append(std::move(range));
  }

  void push_zeros(uint64_t bytes) {
    zeros_ += bytes;
    check_limit(zeros_, parameters_.algorithm.is_tree() ? Limits::kZeros : Limits::kTurboShakeZeros,
                "bytes of zeros in one call");
    push(range_of_zeros(bytes));
  }

  void push_chaining_values(ByteView cvs) {
    const Algorithm& algorithm = parameters_.algorithm;
    if (!algorithm.is_tree()) refuse("only KT128, KT256 and M14 have leaves, and take chaining values");
    if (size_ == 0 || size_ % kChunkSize != 0)
      refuse("chaining values must start at a non-zero multiple of 8192 bytes");
    if (cvs.size() % algorithm.cv_size != 0) refuse("the chaining values are not a whole number");
    count(cvs.size() / algorithm.cv_size * kChunkSize);
    operation_->append_chaining_values(copy_of(cvs));
  }

  void push_file_range(const v1::FileRange& request) {
    FileRanges::Part part = files_.resolve(context_, request);
    push(std::move(part.range));
    operation_->then([file = part.file, open = hold(kSliceSize)](Usage& /*usage*/) { file->check_unchanged(); });
  }

  void note_end(const v1::HashRequest::End& end) {
    if (non_negative(end.total_bytes(), "total_bytes") != size_) {
      refuse("the end states " + std::to_string(end.total_bytes()) + " bytes, but " + std::to_string(size_) + " came");
    }
    if (!end.customization().empty()) {
      if (!parameters_.customization.empty()) refuse("the customization is in both the header and the end");
      check_limit(end.customization().size(), Limits::kCustomizationSize, "bytes of customization");
      customization_hold_ = keep(context_.held, end.customization().size());
      parameters_.customization = copy_of(bytes_of(end.customization()));
      parameters_.validate();
    }
    ended_ = true;
  }

  Parameters parameters_;
  Hold customization_hold_;
  std::optional<OpenOperation> operation_;
  FileRanges files_;
  uint64_t size_ = 0, zeros_ = 0;
  bool ended_ = false;
};

}  // namespace

std::shared_ptr<Call> make_hash_call(Context& context, Port& port) { return std::make_shared<HashCall>(context, port); }

}  // namespace hopsum::server
