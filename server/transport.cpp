#include "transport.h"

#include <absl/status/status.h>
#include <absl/strings/match.h>
#include <grpcpp/generic/callback_generic_service.h>
#include <grpcpp/resource_quota.h>

#include <algorithm>

#include "calls/wire.h"
#include "hopsum/v1/hash.grpc.pb.h"
#include "info.h"
#include "log.h"
#include "tuning.h"

namespace hopsum::server {
namespace {

using Clock = std::chrono::steady_clock;
using Rpc = v1::HashService;

struct Method {
  const char* name;
  std::shared_ptr<Call> (*make)(Context&, Port&);
};

constexpr Method kMethods[] = {{"Hash", make_hash_call},
                               {"HashLeaves", make_leaves_call},
                               {"HashBatch", make_batch_call},
                               {"HashFiles", make_files_call},
                               {"Walk", make_walk_call},
                               {"DescribeFiles", make_describe_call},
                               {"HashTree", make_tree_call},
                               {"MapFile", make_map_call},
                               {"HashPieces", make_pieces_call},
                               {"FindDuplicates", make_duplicates_call},
                               {"CompareStorage", make_storage_call}};

// A request where gRPC received it. A worker copies it straight into the buffer that it is hashed from.
Range range_of(std::vector<grpc::Slice> received) {
  const auto slices = std::make_shared<const std::vector<grpc::Slice>>(std::move(received));
  std::vector<ByteView> pieces;
  for (const grpc::Slice& slice : *slices) pieces.emplace_back(slice.begin(), slice.size());
  return range_over_all(pieces, slices);
}

// The Failure tells clients that the status is the daemon's own, and not gRPC's. They already have the message.
grpc::Status to_grpc(const Status& status, grpc::CallbackServerContext& rpc) {
  if (status.code != Code::kOk)
    rpc.AddTrailingMetadata(wire::kFailureKey, failure_of({status.code, "", status.remedy}).SerializeAsString());
  return {static_cast<grpc::StatusCode>(status.code), status.message};
}

std::string name_of(Code code) { return absl::StatusCodeToString(static_cast<absl::StatusCode>(code)); }

// Authenticates each call when it starts, and logs and counts it when it ends.
struct SharedByCalls {
  Context& context;
  CallTable& calls;
  Metrics& metrics;
  const Token& token;
  std::string descriptor_suffix;

  Status authenticate(const grpc::CallbackServerContext& rpc) const {
    if (!token.is_needed()) return {};
    const auto header = rpc.client_metadata().find("authorization");
    if (header == rpc.client_metadata().end()) return {Code::kUnauthenticated, "this daemon needs a token"};
    const std::string_view value(header->second.data(), header->second.size()), scheme = "Bearer ";
    if (absl::StartsWithIgnoreCase(value, scheme) && token.accepts(value.substr(scheme.size()))) return {};
    return {Code::kUnauthenticated, "the token is wrong"};
  }

  void record(const char* method, const grpc::CallbackServerContext& rpc, const Status& status,
              Clock::time_point start) const {
    const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
    const std::string code = name_of(status.code);
    metrics.count_call(method, code, seconds);
    const bool routine = status.code == Code::kOk || status.code == Code::kCancelled;
    // Any other message may hold a path, such as that of a file in a tree or of a backing file.
    const bool is_about_daemon = status.code == Code::kUnavailable || status.code == Code::kUnauthenticated ||
                                 status.code == Code::kInternal || status.code == Code::kCancelled;
    log_event(routine ? Level::kDebug : Level::kInfo, "call",
              {{"method", method},
               {"peer", rpc.peer()},
               {"status", code},
               {"message", is_about_daemon ? status.message : ""},
               {"seconds", seconds}});
  }

  // One line for each status, however many paths had it.
  void record_paths(const char* method, const grpc::CallbackServerContext& rpc, const Call& call) const {
    for (const auto& [code, count] : call.failed_paths()) {
      metrics.count_failed_paths(method, name_of(code), count);
      log_event(code == Code::kNotFound ? Level::kDebug : Level::kInfo, "failed_paths",
                {{"method", method}, {"peer", rpc.peer()}, {"status", name_of(code)}, {"count", count}});
    }
  }
};

// On the wire, every kind of call is a stream each way, so one reactor serves them all.
class Reactor : public grpc::ServerGenericBidiReactor, public Port {
 public:
  Reactor(const SharedByCalls& shared, const Method& method, grpc::GenericCallbackServerContext& rpc)
      : shared_(shared), method_(method), rpc_(rpc), call_(method.make(shared.context, *this)) {
    Status status = shared.authenticate(rpc);
    if (status.code == Code::kOk) status = shared.calls.admit(call_);
    std::optional<std::string> rate;
    if (const auto asked = rpc.client_metadata().find(wire::kRateKey); asked != rpc.client_metadata().end())
      rate.emplace(asked->second.data(), asked->second.size());
    status.code == Code::kOk ? call_->start(rate) : call_->stop(status);
  }

 private:
  void read() override { StartRead(&request_); }

  void write(std::string message) override {
    const grpc::Slice slice(message);
    response_ = grpc::ByteBuffer(&slice, 1);
    StartWrite(&response_);
  }

  void finish(const Status& status) override {
    status_ = status;
    Finish(to_grpc(status, rpc_));
  }

  void abort() override { rpc_.TryCancel(); }

  void OnReadDone(bool ok) override {
    if (!ok) {
      rpc_.IsCancelled() ? OnCancel() : call_->on_half_close();
      return;
    }
    std::vector<grpc::Slice> slices;
    const bool readable = request_.Dump(&slices).ok();
    request_.Clear();
    if (readable) {
      call_->on_request(range_of(std::move(slices)));
    } else {
      call_->stop({Code::kInvalidArgument, "a request could not be read"});
    }
  }

  void OnWriteDone(bool ok) override { call_->on_written(ok); }
  void OnCancel() override { call_->stop({Code::kCancelled, "the call was cancelled, or passed its deadline"}); }

  void OnDone() override {
    shared_.record_paths(method_.name, rpc_, *call_);
    shared_.record(method_.name, rpc_, status_, start_);
    shared_.calls.remove(call_);
    delete this;
  }

  const SharedByCalls& shared_;
  const Method& method_;
  grpc::GenericCallbackServerContext& rpc_;
  const Clock::time_point start_ = Clock::now();
  grpc::ByteBuffer request_, response_;
  Status status_;
  const std::shared_ptr<Call> call_;
};

// The generated service keeps GetInfo, and its name for reflection. The rest arrive unparsed at the generic one.
class InfoOnlyService : public Rpc::WithCallbackMethod_GetInfo<Rpc::Service> {
 public:
  // GetInfo is the last in the .proto.
  InfoOnlyService() {
    for (int method = 0; method < std::ssize(kMethods); ++method) MarkMethodGeneric(method);
  }
};

}  // namespace

class Transport::Services : public InfoOnlyService, public grpc::CallbackGenericService {
 public:
  explicit Services(SharedByCalls shared) : shared_(std::move(shared)) {}
  const Limits& limits() const { return shared_.context.limits; }

  grpc::ServerGenericBidiReactor* CreateReactor(grpc::GenericCallbackServerContext* rpc) override {
    for (const Method& method : kMethods) {
      if (rpc->method() == absl::StrCat("/", Rpc::service_full_name(), "/", method.name))
        return new Reactor(shared_, method, *rpc);
    }
    return CallbackGenericService::CreateReactor(rpc);
  }

  using InfoOnlyService::GetInfo;
  grpc::ServerUnaryReactor* GetInfo(grpc::CallbackServerContext* rpc, const v1::GetInfoRequest* /*request*/,
                                    v1::GetInfoResponse* response) override {
    const Clock::time_point start = Clock::now();
    Status status = shared_.authenticate(*rpc);
    if (status.code == Code::kOk) status = shared_.calls.availability();
    if (status.code == Code::kOk)
      *response = describe_daemon(shared_.context.engine, limits(), shared_.descriptor_suffix);
    shared_.record("GetInfo", *rpc, status, start);
    grpc::ServerUnaryReactor* reactor = rpc->DefaultReactor();
    reactor->Finish(to_grpc(status, *rpc));
    return reactor;
  }

 private:
  SharedByCalls shared_;
};

Transport::Transport(Context& context, CallTable& calls, Metrics& metrics, const Token& token,
                     const std::string& descriptor_suffix)
    : services_(std::make_unique<Services>(SharedByCalls{context, calls, metrics, token, descriptor_suffix})) {}

Transport::~Transport() = default;

void Transport::configure(grpc::ServerBuilder& builder) {
  builder.RegisterService(services_.get());
  builder.RegisterCallbackGenericService(services_.get());
  builder.SetResourceQuota(grpc::ResourceQuota("hopsumd").Resize(services_->limits().transport_memory()));
  builder.SetMaxReceiveMessageSize(wire::kMaxRequestSize);
  // A small compressed request could unpack to any size, outside the quota.
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
  builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);

  tune_flow_control(builder, services_->limits().affords_wide_windows() ? Window::kFollowsTheLink : Window::kNarrow);

  // Pings find peers that have vanished, in both directions.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 1000);
}

}  // namespace hopsum::server
