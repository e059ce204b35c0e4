#include "remote/remote.h"

#include "remote/hash_stream.h"
#include "remote/server_file.h"
#include "remote/stripes.h"

namespace hopsum {
namespace remote {
namespace {

constexpr uint64_t kMinStripedSize = uint64_t{16} << 20;
constexpr auto kAnswerWithin = std::chrono::seconds(5);

// Enough to hide a round trip, and on a daemon with a GPU to fill its batches.
constexpr size_t kCpuDepth = 8, kGpuDepth = 64;

v1::GetInfoResponse ask(const Connection& daemon) {
  RawCall call(daemon, "GetInfo", std::chrono::system_clock::now() + kAnswerWithin);
  call.write(v1::GetInfoRequest());
  v1::GetInfoResponse info;
  call.finish_with(info);
  return info;
}

class Daemons : public Remote {
 public:
  Daemons(ClientOptions options, Runtime& runtime) : options_(std::move(options)), runtime_(runtime) {
    if (options_.servers.empty()) throw Error(ErrorKind::kInvalidArgument, "no server is named");
    std::vector<Error> unreachable;
    for (const std::string& address : options_.servers) {
      try {
        greet(Connection(address, options_));
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::kUnavailable) throw;
        unreachable.emplace_back(error.kind(), std::string("cannot reach ") + error.what());
      }
    }
    if (daemons_.empty()) throw Error(unreachable[0]);
    for (const Error& error : unreachable) {
      if (options_.on_warning) options_.on_warning(error.what());
    }
    const unsigned wanted = options_.streams > 0 ? options_.streams : std::clamp(runtime.options.threads / 2, 2U, 8U);
    streams_ = std::max<unsigned>(wanted, options_.servers.size());
    stripes_.emplace(options_, streams_, depth_, runtime);
  }

  void submit(Slice slice) override { stripes_->submit(std::move(slice)); }
  size_t window() const override { return 2 * streams_ * depth_; }
  const std::vector<std::pair<std::string, EngineStatus>>& devices() const override { return devices_; }

  std::unique_ptr<FinalNode> take_whole(const Parameters& parameters, std::optional<uint64_t> size) override {
    check(parameters);
    const bool is_tree = parameters.algorithm.is_tree();
    if (is_tree && (size ? *size >= kMinStripedSize : asked_to_stripe())) return nullptr;
    return std::make_unique<HashStream>(daemons_.front(), parameters,
                                        is_tree ? limits_.zero_bytes() : limits_.turboshake_zero_bytes(),
                                        runtime_.readers.buffers());
  }

  HashOutput hash_server_file(Engine& engine, const std::string& path, const Parameters& parameters) override {
    check(parameters);
    if (parameters.algorithm.is_tree() && asked_to_stripe())
      return hash_on_many_daemons(daemons_, engine, path, parameters, options_.patience);
    return hash_on_one_daemon(daemons_.front(), path, parameters, runtime_.progress);
  }

  Groups find_duplicates(ByteView digests, size_t digest_size) override {
    check_digests_to_group(digests, digest_size);
    RawCall call(daemons_.front(), "FindDuplicates");
    v1::FindDuplicatesRequest request;
    request.set_digest_bytes(static_cast<int>(digest_size));
    const size_t step = kSliceSize / digest_size * digest_size;
    for (size_t offset = 0; offset < digests.size(); offset += step) {
      request.set_digests(chars_of(digests).substr(offset, step));
      call.write(request);
    }
    call.close();

    Groups groups;
    for (v1::FindDuplicatesResponse response; call.read(response);) {
      groups.backend = response.backend();
      for (const v1::FindDuplicatesResponse::Group& group : response.groups()) {
        groups.members.insert(groups.members.end(), group.indices().begin(), group.indices().end());
        if (group.continued() && !groups.ends.empty()) groups.ends.pop_back();
        groups.ends.push_back(groups.members.size());
      }
    }
    with_error_prefix("the daemon", [&] { confirm_groups(groups, digests, digest_size); });
    return groups;
  }

 private:
  void greet(Connection daemon) {
    const v1::GetInfoResponse info = ask(daemon);
    daemon.widen_socket();
    limits_ = info.limits();
    EngineStatus list;
    list.why_no_gpu = info.why_no_gpu();
    for (const v1::GetInfoResponse::Device& device : info.devices())
      list.devices.push_back({device.name(), device.description(), device.fault()});
    if (list.devices.size() > 1) depth_ = kGpuDepth;
    devices_.emplace_back(daemon.address, std::move(list));
    daemons_.push_back(std::move(daemon));
  }

  bool asked_to_stripe() const { return options_.streams > 1 || options_.servers.size() > 1; }

  // Before any data is sent, and on every route, so that an input's size does not decide what is allowed.
  void check(const Parameters& parameters) const {
    parameters.validate();
    const auto within = [](uint64_t value, int64_t limit, const char* what) {
      if (std::cmp_greater(value, limit))
        throw Error(ErrorKind::kLimit, "over the daemon's limit of " + std::to_string(limit) + what);
    };
    within(parameters.length, limits_.output_bytes(), " bytes of output");
    within(parameters.customization.size(), limits_.customization_bytes(), " bytes of customization");
  }

  const ClientOptions options_;
  Runtime& runtime_;
  std::list<Connection> daemons_;  // those that answered
  std::vector<std::pair<std::string, EngineStatus>> devices_;
  v1::GetInfoResponse::Limits limits_;
  unsigned streams_ = 1;
  size_t depth_ = kCpuDepth;
  std::optional<Stripes> stripes_;
};

}  // namespace
}  // namespace remote

Remote* hopsum_connect(const ClientOptions& options, Runtime& runtime) {
  runtime.daemons = std::make_unique<remote::Daemons>(options, runtime);
  return static_cast<Remote*>(runtime.daemons.get());
}

}  // namespace hopsum
