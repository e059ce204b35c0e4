// Sends an engine's slices to daemons.
#include <map>

#include "engine/operation_state.h"
#include "remote/hash_stream.h"
#include "remote/passing.h"
#include "remote/probe.h"
#include "remote/remote_image.h"
#include "remote/server_storage.h"
#include "remote/sockets.h"
#include "remote/stripes.h"
#include "remote/thread_operation.h"

namespace hopsum {
namespace remote {
namespace {

// A shorter input goes over one Hash call, and a longer one is striped. The limit is lower for a distant daemon, since
// a thread would otherwise spend its time waiting for that call's answer.
constexpr uint64_t kMinLongSize = uint64_t{16} << 20, kMinLongSizeIfFar = kSliceSize / 2;
constexpr auto kAnswerWithin = std::chrono::seconds(5);
constexpr unsigned kMinStreams = 2, kMaxStreams = 8;

// The slices that a stream keeps at the daemon. A few keep its cores busy, and more would fall out of their caches. A
// GPU's batches take many.
constexpr size_t kCpuDepth = 3, kGpuDepth = 64;

// Returns the time from the request to its answer.
Distance::Seconds get_info(const Connection& daemon, v1::GetInfoResponse& info) {
  RawCall call(daemon, "GetInfo", std::chrono::system_clock::now() + kAnswerWithin);
  call.write(v1::GetInfoRequest());  // which waits for the connection
  const auto asked_at = std::chrono::steady_clock::now();
  call.finish_with(info);
  return std::chrono::steady_clock::now() - asked_at;
}

class DaemonRunner : public SliceRunner, public Daemons {
 public:
  DaemonRunner(ClientOptions options, Engine& engine, Runtime& runtime)
      : options_(std::move(options)), engine_(engine), runtime_(runtime) {
    if (options_.servers.empty()) throw Error(ErrorKind::kInvalidArgument, "no server is named");
    for (const Error& error : greet_until_one_answers()) {
      if (options_.on_warning) options_.on_warning(error.what());
    }
    const std::vector<Connection> connections = connections_to_stripe_over();
    const size_t depth = depth_ + slices_in_transit();
    window_ = 2 * connections.size() * depth;
    leaves_.emplace(connections, depth, options_.patience, runtime);
    batches_.emplace(connections, depth, options_.patience, runtime);
  }

  void submit(Slice slice) override {
    Stripes& stripes = slice.is_leaves() ? *leaves_ : *batches_;
    stripes.submit(std::move(slice));
  }
  size_t window() const override { return window_; }
  size_t slices_in_transit() const override { return fleet_.distance.slices_in_transit(); }
  const std::vector<std::pair<std::string, EngineStatus>>& devices() const override { return devices_; }

  std::unique_ptr<FinalNode> take_whole(const Parameters& parameters, std::optional<uint64_t> size) override {
    check(parameters);
    if (parameters.algorithm.is_tree() && (size ? is_long(*size) : stripes_pipes())) return nullptr;
    return std::make_unique<HashStream>(fleet_, parameters, zero_limit(parameters), runtime_.readers.buffers());
  }

  std::optional<Operation> start_elsewhere(const Range& range, const Parameters& parameters,
                                           const OperationOptions& options) override {
    if (options.product != Product::kDigest || options.consumer || options.absorbed) return std::nullopt;
    check(parameters);
    const bool is_quick = range.size < kMinLongSize;
    if (range.source && can_pass(*range.source)) {
      const auto pass_it = [=, this](const Interrupt& check_running, std::atomic<uint64_t>& done_bytes) {
        RemoteImage image(fleet_, engine_, range);
        image.interrupt_by([&] {
          done_bytes = image.done_bytes.load();
          check_running();
        });
        const std::optional<HashOutput> digest = image.digest_if_room(parameters);
        return digest ? *digest : stream_whole(range, parameters, check_running, done_bytes);
      };
      return start_on_thread(runtime_, parameters, options, is_quick, pass_it);
    }
    if (parameters.algorithm.is_tree() || !is_long(range.size)) return std::nullopt;
    return start_on_thread(runtime_, parameters, options, is_quick,
                           std::bind_front(&DaemonRunner::stream_whole, this, range, parameters));
  }

  std::shared_ptr<Image> pass(const Opened& file) override {
    if (!can_pass(*file.source)) return nullptr;
    const auto image = std::make_shared<RemoteImage>(fleet_, engine_, Range{file.source, 0, *file.source->size()});
    image->layers[0].version = file.version_of_content();
    return image;
  }

  void limit_reading(uint64_t rate) override {
    passes_files_ = false;
    fleet_.limit_reading(rate);
  }

  std::unique_ptr<ServerStorage> storage(const std::string& folder) override {
    if (fleet_.rate() && daemon_without_rate_)
      refuse("the daemon at " + *daemon_without_rate_ + " is too old to limit its reading; upgrade it");
    return std::make_unique<DaemonStorage>(fleet_, engine_, folder, asked_to_stripe() && !fleet_.rate());
  }

  Groups find_duplicates(ByteView digests, size_t digest_size) override {
    check_digests_to_group(digests, digest_size);
    return Retry(fleet_).run([&](const Connection& daemon) { return group_on(daemon, digests, digest_size); });
  }

 private:
  static Groups group_on(const Connection& daemon, ByteView digests, size_t digest_size) {
    RawCall call(daemon, "FindDuplicates");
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

  // Returns the errors of the daemons that did not answer. One that drops the call may be flooded, so it is waited for,
  // unless a probe shows that the address or the TLS settings are wrong.
  std::vector<Error> greet_until_one_answers() {
    for (Backoff backoff(fleet_.patience());;) {
      std::vector<Error> unreachable;
      bool may_be_flooded = false;
      for (size_t index = 0; index < fleet_.size(); ++index) {
        std::string why;
        try {
          greet(fleet_[index]);
          continue;
        } catch (const CallDropped& error) {
          const std::optional<std::string> mistake = find_mistake(fleet_[index], options_);
          may_be_flooded = may_be_flooded || !mistake;
          why = mistake ? "the daemon at " + fleet_[index].address + ": " + *mistake : error.what();
        } catch (const Error& error) {
          if (error.kind() != ErrorKind::kUnavailable) throw;
          why = error.what();
        }
        fleet_.shun(index);
        unreachable.emplace_back(ErrorKind::kUnavailable, "cannot reach " + why);
      }
      if (!devices_.empty()) return unreachable;
      const auto pause = backoff.pause_after(unreachable[0]);
      if (!pause || !may_be_flooded) throw Error(unreachable[0]);
      fleet_.pause(*pause);
    }
  }

  void greet(Connection& daemon) {
    v1::GetInfoResponse info;
    const Distance::Seconds taken = get_info(daemon, info);
    if (daemon.socket_path.empty())
      fleet_.distance = std::max(fleet_.distance, Distance::measure(taken, [&] { return get_info(daemon, info); }));
    widen_socket(daemon);
    limits_ = info.limits();
    for (const Algorithm& algorithm : kAlgorithms) {
      if (std::ranges::count(info.algorithms(), algorithm.id) == 0) daemon_without_[algorithm.id] = daemon.address;
    }
    if (!info.limits_rate()) daemon_without_rate_ = daemon.address;
    EngineStatus list;
    list.why_no_gpu = info.why_no_gpu();
    for (const v1::GetInfoResponse::Device& device : info.devices())
      list.devices.push_back({device.name(), device.description(), device.fault()});
    if (list.devices.size() > 1) depth_ = kGpuDepth;
    devices_.emplace_back(daemon.address, std::move(list));
    daemon.descriptor_suffix = info.descriptor_socket_suffix();
    daemon.descriptor_socket = find_descriptor_socket(daemon, daemon.descriptor_suffix);
    passes_files_ = passes_files_ && !daemon.descriptor_socket.empty();
  }

  // The connections that the daemons were greeted on come first, since they are open already.
  std::vector<Connection> connections_to_stripe_over() {
    const unsigned wanted = options_.streams > 0
                                ? options_.streams
                                : std::clamp(std::max(runtime_.options.threads / 2, fleet_.distance.connections()),
                                             kMinStreams, kMaxStreams);
    std::vector<Connection> connections;
    for (size_t index = 0; index < std::max<size_t>(wanted, fleet_.size()); ++index) {
      connections.push_back(index < fleet_.size() ? fleet_[index]
                                                  : Connection(options_.servers[index % fleet_.size()], options_,
                                                               fleet_[0].check_running));
    }
    return connections;
  }

  uint64_t zero_limit(const Parameters& parameters) const {
    return parameters.algorithm.is_tree() ? limits_.zero_bytes() : limits_.turboshake_zero_bytes();
  }

  bool can_pass(const Source& source) const {
    return passes_files_ && source.location().descriptor >= 0 && source.size();
  }

  // Sends the range over one Hash call. It is too long to keep a copy of, so it is read again if the daemon dies.
  HashOutput stream_whole(const Range& range, const Parameters& parameters, const Interrupt& check_running,
                          std::atomic<uint64_t>& done_bytes) {
    return Retry(fleet_, 0, check_running).run([&](const Connection& daemon) {
      const auto stream =
          std::make_shared<HashStream>(daemon, parameters, zero_limit(parameters), runtime_.readers.buffers());
      const auto on_progress = [&](const OperationProgress& progress) {
        done_bytes = progress.done_bytes;
        check_running();
      };
      OpenOperation reading =
          open_message(runtime_, parameters,
                       {.product = Product::kBytes, .consumer = stream, .on_progress = on_progress}, range.size);
      reading.append(range);
      reading.close();
      reading.wait();
      range.source->check_unchanged();
      return stream->finish(parameters, {});
    });
  }

  bool asked_to_stripe() const { return options_.streams > 1 || options_.servers.size() > 1; }

  bool is_long(uint64_t size) const { return size >= (fleet_.distance.is_far() ? kMinLongSizeIfFar : kMinLongSize); }

  // A pipe may turn out to be long, and one TCP connection would then hold it back.
  bool stripes_pipes() { return asked_to_stripe() || (options_.streams == 0 && fleet_[0].socket_path.empty()); }

  // Every route calls this before it sends data, so that an input's size does not decide what is allowed.
  void check(const Parameters& parameters) const override {
    parameters.validate();
    for (const OutputPart& part : members_of(parameters.algorithm)) {
      if (const auto daemon = daemon_without_.find(part.algorithm.id); daemon != daemon_without_.end())
        refuse("the daemon at " + daemon->second + " is too old for " + std::string(part.algorithm.tag) +
               "; upgrade it");
    }
    const auto within = [](uint64_t value, int64_t limit, const char* what) {
      if (std::cmp_greater(value, limit))
        throw Error(ErrorKind::kLimit, "over the daemon's limit of " + std::to_string(limit) + what);
    };
    within(parameters.length, limits_.output_bytes(), " bytes of output");
    within(parameters.customization.size(), limits_.customization_bytes(), " bytes of customization");
  }

  const ClientOptions options_;
  Engine& engine_;
  Runtime& runtime_;
  Fleet fleet_{options_, [this] { engine_.check_not_cancelled(); }};
  bool passes_files_ = options_.streams == 0;
  std::vector<std::pair<std::string, EngineStatus>> devices_;
  v1::GetInfoResponse::Limits limits_;
  std::map<uint8_t, std::string> daemon_without_;  // by an algorithm's id, the address of a daemon that lacks it
  std::optional<std::string> daemon_without_rate_;
  size_t depth_ = kCpuDepth, window_ = 0;
  // These are separate, since a call takes one kind of slice, and changing calls costs two round trips.
  std::optional<Stripes> leaves_, batches_;
};

}  // namespace
}  // namespace remote

Daemons* hopsum_connect(const ClientOptions& options, Engine& engine) {
  remote::DaemonRunner* daemons = nullptr;
  engine.use_daemons([&](Runtime& runtime) {
    return std::unique_ptr<SliceRunner>(daemons = new remote::DaemonRunner(options, engine, runtime));
  });
  return daemons;
}

}  // namespace hopsum
