#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>

#include <csignal>
#include <thread>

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

// Before any thread starts, so that all of them inherit the mask.
sigset_t block_stop_signals() {
  std::signal(SIGPIPE, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGTERM, SIGINT}) sigaddset(&signals, number);
  // A blocked signal is queued even if it is ignored, as under nohup.
  struct sigaction hang_up{};
  if (sigaction(SIGHUP, nullptr, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN) sigaddset(&signals, SIGHUP);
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

void serve(Settings settings, const sigset_t& stop_signals) {
  const Token token(settings.token_file.empty() ? "" : read_token(settings.token_file));
  const Roots roots(settings.roots);
  Listeners listeners(settings);

  settings.engine.find_devices = cuda::find_devices;
  settings.engine.tolerates_busy_gpus = true;
  settings.engine.on_gpu_fault = [](const std::string& fault) {
    log_event(Level::kError, "gpu_fault", {{"message", fault}});
  };
  Engine engine(settings.engine);
  engine.start_gpus();
  Context context{engine, roots, settings.limits, cuda::gpu_grouping()};
  CallTable calls(context);
  Metrics metrics(settings.metrics, context, calls);
  std::list<DescriptorSocket> descriptor_sockets = listeners.open_descriptor_sockets(context, token);
  Transport transport(context, calls, metrics, token, descriptor_sockets.empty() ? "" : DescriptorSocket::kSuffix);

  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  transport.configure(builder);
  const std::unique_ptr<grpc::Server> server = listeners.start(builder);
  grpc::HealthCheckServiceInterface& health = *server->GetHealthCheckService();
  health.SetServingStatus(kServiceName, true);
  for (const std::string& address : listeners.addresses()) log_event(Level::kInfo, "listening", {{"address", address}});

  constexpr timespec kTick{0, 100'000'000};
  uint64_t idle_ticks = 0;
  bool serving = true, has_logged_devices = false;
  do {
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
  } while (sigtimedwait(&stop_signals, nullptr, &kTick) < 0);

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
  const sigset_t stop_signals = block_stop_signals();
  allow_many_connections();
  keep_freed_buffers(static_cast<int>(settings.limits.freed_memory_per_arena()));
  avoid_preemption();
  start_log(settings.log_level);
  int status = 0;
  try {
    serve(settings, stop_signals);
  } catch (const std::exception& error) {
    log_event(Level::kError, "cannot_start", {{"message", error.what()}});
    const auto* known = dynamic_cast<const Error*>(&error);
    status = known != nullptr && known->kind() == ErrorKind::kInvalidArgument ? kExitUsage : kExitFailure;
  }
  // CUDA's own exit handlers would wait for a thread that hangs in the driver.
  std::_Exit(status);
}
