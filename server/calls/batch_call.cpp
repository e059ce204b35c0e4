#include "calls/wire.h"

namespace hopsum::server {
namespace {

class BatchCall : public Call {
 public:
  using Call::Call;

 private:
  struct Batch {
    v1::HashBatchResponse response;  // with the failures in place, and a result waiting for each other item
    bool is_packed = false, ready = false;
    Hold hold;
    Bytes digests;
    std::optional<Operation> operation;
  };

  void handle(Range request) override {
    v1::HashBatchRequest message;
    const Range packed_data = parse_all_but_data(request, message);
    if (message.has_header()) {
      begin(message.header());
      return;
    }
    if (!parameters_) refuse("the first request must be the header");
    if (!message.has_items() && !message.has_packed()) refuse("a request has no part");
    const uint64_t count = message.items().items_size() + message.packed().lengths_size();
    check_limit(count, Limits::kBatchItems, "items in one request");
    check_limit(count * parameters_->length, Limits::kBatchOutputSize, "bytes of digests for one request");

    const auto batch = std::make_shared<Batch>();
    batch->is_packed = message.has_packed();
    batch->hold = hold(count * (parameters_->length + (batch->is_packed ? 0 : 128)));
    std::vector<MessageRun> runs = batch->is_packed ? take_packed(message.packed(), packed_data, batch->response)
                                                    : take_items(message.items(), std::move(request), batch->response);
    size_t hashed = 0;
    for (const MessageRun& run : runs) hashed += run.lengths.size();
    batch->digests.resize(hashed * parameters_->length);
    const auto done = [this, self = shared_from_this(), batch](const std::exception_ptr& error,
                                                               const HashOutput& output) {
      guard([&] { error ? std::rethrow_exception(error) : complete(*batch, output.usage); });
    };
    const std::lock_guard lock(order_mutex_);
    if (stopped_) return;
    batches_.push_back(batch);
    batch->operation.emplace(
        context_.engine.start_batch(std::move(runs), *parameters_, batch->digests, {.on_done = done}));
  }

  void handle_end() override {
    if (!parameters_) refuse("the first request must be the header");
    std::unique_lock lock(order_mutex_);
    closed_ = true;
    respond_in_order(lock);
  }

  void begin(const v1::Function& function) {
    if (parameters_) refuse("a call has only one header");
    Parameters parameters = parameters_of(function);
    check_limit(parameters.customization.size(), Limits::kBatchCustomizationSize, "bytes of customization in a batch");
    check_limit(parameters.length, kMaxBatchOutputLength, "bytes of output for an item");
    parameters_ = std::make_shared<const Parameters>(std::move(parameters));
    at_end([this] {
      const std::lock_guard lock(order_mutex_);
      stopped_ = true;
      for (const std::shared_ptr<Batch>& batch : batches_) {
        if (batch->operation) batch->operation->cancel();
      }
      batches_.clear();
    });
  }

  static void fail_oversized(v1::HashBatchResponse::Result& result) {
    result.mutable_failure()->set_code(static_cast<int>(Code::kResourceExhausted));
    result.mutable_failure()->set_message("over the limit of " + std::to_string(Limits::kBatchItemSize) +
                                          " bytes in an item; use Hash for it");
  }

  // Gives the data of packed items, where it lies in the request if it can.
  static Range parse_all_but_data(const Range& request, v1::HashBatchRequest& message) {
    using Request = v1::HashBatchRequest;
    const std::optional<Range> packed = lone_field(request, Request::kPackedFieldNumber);
    if (const auto data = packed ? split_last_field(*packed, Request::Packed::kDataFieldNumber, 2) : std::nullopt) {
      parse(data->before, *message.mutable_packed());
      return data->value;
    }
    parse(request, message,
          RepeatedLimit{{Request::kItemsFieldNumber, Request::Items::kItemsFieldNumber},
                        Limits::kBatchItems,
                        "items in one request"});
    return message.has_packed() ? range_of(std::move(*message.mutable_packed()->mutable_data()), request) : Range();
  }

  static std::vector<MessageRun> take_items(const v1::HashBatchRequest::Items& items, Range request,
                                            v1::HashBatchResponse& response) {
    std::string data;
    data.reserve(request.size);
    std::vector<uint64_t> lengths;
    for (const v1::HashBatchRequest::Item& item : items.items()) {
      v1::HashBatchResponse::Result& result = *response.add_results();
      result.set_id(item.id());
      if (item.data().size() > Limits::kBatchItemSize) {
        fail_oversized(result);
      } else {
        data += item.data();
        lengths.push_back(item.data().size());
      }
    }
    return {{range_of(std::move(data), std::move(request)), std::move(lengths)}};
  }

  // An item that is too large ends a run.
  static std::vector<MessageRun> take_packed(const v1::HashBatchRequest::Packed& packed, const Range& data,
                                             v1::HashBatchResponse& response) {
    uint64_t total = 0;
    for (const int32_t length : packed.lengths()) total += non_negative(length, "an item's length");
    if (total != data.size) {
      refuse("the lengths add up to " + std::to_string(total) + " bytes, but the data has " +
             std::to_string(data.size));
    }
    response.set_first_id(packed.first_id());
    std::vector<MessageRun> runs{{data.part(0, 0), {}}};
    uint64_t end = 0;
    auto id = static_cast<uint64_t>(packed.first_id());
    for (const uint32_t length : packed.lengths()) {
      end += length;
      if (length > Limits::kBatchItemSize) {
        v1::HashBatchResponse::Result& result = *response.add_results();
        result.set_id(static_cast<int64_t>(id));
        fail_oversized(result);
        runs.push_back({data.part(end, 0), {}});
      } else {
        runs.back().lengths.push_back(length);
        runs.back().bytes.size += length;
      }
      ++id;
    }
    return runs;
  }

  void complete(Batch& batch, const Usage& usage) {
    const Bytes all_digests = std::move(batch.digests);
    std::string_view digests = chars_of(all_digests);
    if (batch.is_packed) batch.response.set_packed_digests(digests);
    for (v1::HashBatchResponse::Result& item : *batch.response.mutable_results()) {
      if (item.has_failure()) continue;
      item.set_digest(digests.substr(0, parameters_->length));
      digests.remove_prefix(parameters_->length);
    }
    put_usage(usage, *batch.response.mutable_usage());
    std::unique_lock lock(order_mutex_);
    batch.ready = true;
    respond_in_order(lock);
  }

  void respond_in_order(std::unique_lock<std::mutex>& lock) {
    for (; !batches_.empty() && batches_.front()->ready; batches_.pop_front()) {
      respond(batches_.front()->response.SerializeAsString(), std::move(batches_.front()->hold));
    }
    if (!closed_ || !batches_.empty()) return;
    lock.unlock();
    succeed();
  }

  std::shared_ptr<const Parameters> parameters_;

  std::mutex order_mutex_;  // guards the three below
  std::deque<std::shared_ptr<Batch>> batches_;
  bool closed_ = false, stopped_ = false;
};

}  // namespace

std::shared_ptr<Call> make_batch_call(Context& context, Port& port) {
  return std::make_shared<BatchCall>(context, port);
}

}  // namespace hopsum::server
