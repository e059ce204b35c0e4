#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>

#include <csignal>
#include <thread>

#include "common/modules.h"
#include "gpu/grouping.h"
#include "hopsum/cuda.h"
#include "listeners.h"
#include "log.h"
#include "support/exit_status.h"
#include "transport.h"
#include "tuning.h"

namespace hopsum::server {
namespace {

constexpr const char* kServiceName = "hopsum.v1.HashService";

// The main loop takes these signals. This runs before any thread starts, so that all of them inherit the mask.
sigset_t block_signals() {
  std::signal(SIGPIPE, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

void log_devices(const EngineStatus& list) {
  for (const DeviceStatus& device : list.devices) {
    log_event(Level::kInfo, "device",
              {{"name", device.name}, {"description", device.description}, {"fault", device.fault}});
  }
  if (!list.why_no_gpu.empty()) log_event(Level::kInfo, "no_gpu", {{"reason", list.why_no_gpu}});
}

// `reload` returns whether it took something new. If it fails, its message is returned, and is logged unless it is the
// same as `logged_error`.
std::string try_reloading(const char* what, const std::function<bool()>& reload, const std::string& logged_error = "") {
  try {
    if (reload()) log_event(Level::kInfo, "reloaded", {{"what", what}});
    return "";
  } catch (const Error& error) {
    if (error.what() != logged_error)
      log_event(Level::kError, "cannot_reload", {{"what", what}, {"message", error.what()}});
    return error.what();
  }
}

void serve(Settings settings, const sigset_t& signals) {
  Token token(settings.token_file);
  const Roots roots(settings.roots);
  Listeners listeners(settings);
  Certificates certificates(settings);

  settings.engine.find_devices = cuda::find_devices;
  settings.engine.tolerates_busy_gpus = true;
  settings.engine.on_gpu_fault = [](const std::string& fault) {
    log_event(Level::kError, "gpu_fault", {{"message", fault}});
  };
  Engine engine(settings.engine);
  engine.start_gpus();
  Context context{engine, roots, settings.limits, cuda::gpu_grouping(),
                  std::make_shared<UrlModule>(UrlOptions{.library = path_of_module(UrlOptions().library)}, engine)};
  CallTable calls(context);
  Metrics metrics(settings.metrics, context, calls);
  std::list<DescriptorSocket> descriptor_sockets = listeners.open_descriptor_sockets(context, token);
  Transport transport(context, calls, metrics, token, descriptor_sockets.empty() ? "" : DescriptorSocket::kSuffix);

  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  transport.configure(builder);
  const std::unique_ptr<grpc::Server> server = listeners.start(builder, certificates);
  grpc::HealthCheckServiceInterface& health = *server->GetHealthCheckService();
  health.SetServingStatus(kServiceName, true);
  for (const std::string& address : listeners.addresses()) log_event(Level::kInfo, "listening", {{"address", address}});

  constexpr timespec kTick{0, 100'000'000};
  uint64_t ticks = 0, idle_ticks = 0;
  std::string certificates_error;
  bool serving = true, has_logged_devices = false;
  for (int signal = 0; signal != SIGTERM && signal != SIGINT; signal = sigtimedwait(&signals, nullptr, &kTick)) {
    if (signal == SIGHUP) {
      try_reloading("token", [&] { return token.reload(); });
      certificates_error.clear();
    }
    if (signal == SIGHUP || ++ticks % 5 == 0)
      certificates_error = try_reloading("certificates", [&] { return certificates.reload(); }, certificates_error);

    const EngineStatus status = engine.status();
    if (!status.is_starting_gpus && !std::exchange(has_logged_devices, true)) log_devices(status);
    calls.reclaim_memory();
    idle_ticks = calls.size() == 0 ? idle_ticks + 1 : 0;
    if (idle_ticks == 3) {
      engine.buffers().trim();
      malloc_trim(0);
    }
    if (serving != status.can_serve) {
      health.SetServingStatus(serving = status.can_serve);
      log_event(Level::kInfo, serving ? "serving" : "not_serving", {});
    }
  }

  health.SetServingStatus(false);
  log_event(Level::kInfo, "stopping", {{"open_calls", static_cast<int64_t>(calls.size())}});
  const size_t cut_short = calls.drain(std::chrono::milliseconds(static_cast<int64_t>(1000 * settings.grace_seconds)));
  descriptor_sockets.clear();
  server->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(500));
  log_event(Level::kInfo, "stopped", {{"calls_cut_short", static_cast<int64_t>(cut_short)}});

  // Cancelled work lets go within moments, unless it is stuck in a dead disk or GPU.
  for (int waited_ms = 0; context.live_calls > 0; ++waited_ms) {
    if (waited_ms == 2000) std::_Exit(0);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace
}  // namespace hopsum::server

int main(int argc, char** argv) {
  using namespace hopsum;
  using namespace hopsum::server;
  Settings settings;
  if (const std::optional<int> early = read_settings(argc, argv, settings)) return *early;
  const sigset_t signals = block_signals();
  allow_many_connections();
  keep_freed_buffers(static_cast<int>(settings.limits.freed_memory_per_arena()));
  avoid_preemption();
  start_log(settings.log_level);
  int status = 0;
  try {
    serve(settings, signals);
  } catch (const std::exception& error) {
    log_event(Level::kError, "cannot_start", {{"message", error.what()}});
    const auto* known = dynamic_cast<const Error*>(&error);
    status = known != nullptr && known->kind() == ErrorKind::kInvalidArgument ? kExitUsage : kExitFailure;
  }
  // CUDA's own exit handlers would wait for a thread that hangs in the driver.
  std::_Exit(status);
}
