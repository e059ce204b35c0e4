#include "metrics.h"

#include <prometheus/counter.h>
#include <prometheus/exposer.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <algorithm>

#include "log.h"

namespace hopsum::server {
namespace {

// Reads the engine's own figures at each scrape, so that the hot path counts nothing twice.
class EngineMetrics : public prometheus::Collectable {
 public:
  EngineMetrics(const Context& context, const CallTable& calls) : context_(context), calls_(calls) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    prometheus::Registry now;
    const auto counter = [&](const char* name, const char* help) -> auto& {
      return prometheus::BuildCounter().Name(name).Help(help).Register(now);
    };
    const auto gauge = [&](const char* name, const char* help) -> auto& {
      return prometheus::BuildGauge().Name(name).Help(help).Register(now);
    };
    const EngineStatus status = context_.engine.status();
    const auto gpus = std::span(status.devices).subspan(1);

    auto& bytes = counter("hopsum_hashed_bytes_total", "Bytes of leaves and batch items hashed, by back end.");
    bytes.Add({{"backend", "cpu"}});
    for (const auto& [backend, count] : status.usage) bytes.Add({{"backend", backend}}).Increment(count);
    counter("hopsum_gpu_batches_total", "Batches run on GPUs.").Add({}).Increment(status.batches);
    counter("hopsum_gpu_batch_bytes_total", "Input in those batches.").Add({}).Increment(status.batch_bytes);
    counter("hopsum_gpu_batch_capacity_bytes_total", "Input that they had room for.")
        .Add({})
        .Increment(status.batch_capacity_bytes);

    auto& waits =
        counter("hopsum_stage_seconds_total", "Time that slices were queued, and that batches spent at each stage.");
    for (const auto& [stage, time] : {std::pair{"queue", status.queued},
                                      {"gather", status.gathering},
                                      {"device", status.on_device},
                                      {"verify", status.verifying}}) {
      waits.Add({{"stage", stage}}).Increment(std::chrono::duration<double>(time).count());
    }

    auto& used = gauge("hopsum_pool_used_bytes", "Memory in use, by pool.");
    auto& size = gauge("hopsum_pool_size_bytes", "The size of each pool.");
    const auto pool = [&](const char* name, uint64_t in_use, uint64_t limit) {
      used.Add({{"pool", name}}).Set(in_use);
      size.Add({{"pool", name}}).Set(limit);
    };
    pool("messages", context_.held.used, context_.held.limit);
    pool("grouping", context_.grouped.used, context_.grouped.limit);
    pool("pinned", status.pinned_bytes_in_use, status.pinned_bytes);
    gauge("hopsum_open_calls", "Calls that are open.").Add({}).Set(calls_.size());
    gauge("hopsum_queued_slices", "Slices waiting for a core or a GPU.").Add({}).Set(status.queued_slices);

    auto& in_service = gauge("hopsum_device_in_service", "1 while a GPU is in service.");
    for (const DeviceStatus& device : gpus) in_service.Add({{"device", device.name}}).Set(device.fault.empty() ? 1 : 0);
    counter("hopsum_device_faults_total", "Times that a GPU was refused, failed a batch or went out of service.")
        .Add({})
        .Increment(status.gpu_faults);
    return now.Collect();
  }

 private:
  const Context& context_;
  const CallTable& calls_;
};

}  // namespace

struct Metrics::Served {
  std::shared_ptr<EngineMetrics> engine;
  std::shared_ptr<prometheus::Registry> registry = std::make_shared<prometheus::Registry>();
  prometheus::Family<prometheus::Counter>& calls = prometheus::BuildCounter()
                                                       .Name("hopsum_calls_total")
                                                       .Help("Finished calls, by method and status.")
                                                       .Register(*registry);
  prometheus::Family<prometheus::Counter>& failed_paths =
      prometheus::BuildCounter()
          .Name("hopsum_failed_paths_total")
          .Help("Paths that failed inside a call, by method and status.")
          .Register(*registry);
  prometheus::Family<prometheus::Histogram>& latency =
      prometheus::BuildHistogram().Name("hopsum_call_seconds").Help("How long calls lasted.").Register(*registry);
  std::unique_ptr<prometheus::Exposer> exposer;
};

Metrics::Metrics(const std::string& address, const Context& context, const CallTable& calls) {
  if (address.empty()) return;
  // A bare port would mean every interface.
  if (address.find(':') == std::string::npos) throw Error(ErrorKind::kInvalidArgument, "--metrics takes HOST:PORT");
  served_ = std::make_unique<Served>();
  served_->engine = std::make_shared<EngineMetrics>(context, calls);
  try {
    served_->exposer = std::make_unique<prometheus::Exposer>(address);
  } catch (const std::exception&) {
    throw Error(ErrorKind::kUnavailable,
                "cannot serve metrics on " + address + ": it is in use, or not this machine's");
  }
  served_->exposer->RegisterCollectable(served_->registry);
  served_->exposer->RegisterCollectable(served_->engine);
  log_event(Level::kInfo, "metrics", {{"port", int64_t{served_->exposer->GetListeningPorts().at(0)}}});
}

Metrics::~Metrics() = default;

void Metrics::count_call(const std::string& method, const std::string& status, double seconds) {
  if (!served_) return;
  static const prometheus::Histogram::BucketBoundaries kBuckets{0.0005, 0.002, 0.005, 0.02, 0.1, 0.5, 2, 10, 60, 600};
  served_->calls.Add({{"method", method}, {"status", status}}).Increment();
  served_->latency.Add({{"method", method}}, kBuckets).Observe(seconds);
}

void Metrics::count_failed_paths(const std::string& method, const std::string& status, int64_t count) {
  if (served_)
    served_->failed_paths.Add({{"method", method}, {"status", status}}).Increment(static_cast<double>(count));
}

}  // namespace hopsum::server
