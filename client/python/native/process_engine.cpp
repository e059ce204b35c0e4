#include "process_engine.h"

#include <unistd.h>

#include <utility>

#include "hopsum/cuda.h"

namespace hopsum::python {
namespace {

EngineOptions host_options(Backend backend, unsigned threads) {
  return {.backend = backend, .threads = threads, .find_devices = cuda::find_devices};
}

EngineOptions tensor_options(unsigned threads) {
  return {.threads = threads, .find_devices = cuda::find_devices, .gpu_start_bytes = EngineOptions::kNever};
}

}  // namespace

// Neither is ever destroyed: threads may still use it as the process ends, and CUDA may be gone by then.
ProcessEngine& ProcessEngine::for_host() {
  static ProcessEngine& engine = *new ProcessEngine(host_options(Backend::kCpu, 0));
  return engine;
}

ProcessEngine& ProcessEngine::for_tensors() {
  static ProcessEngine& engine = *new ProcessEngine(tensor_options(0));
  return engine;
}

void ProcessEngine::configure(Backend backend, unsigned threads) {
  ProcessEngine host(host_options(backend, threads));
  host.get();  // which throws if a GPU is wanted and there is none
  std::swap(for_host(), host);
  host.release();
  std::exchange(for_tensors(), ProcessEngine(tensor_options(threads))).release();
}

void ProcessEngine::release() {
  std::shared_ptr<Engine> engine = std::move(engine_);
  owner_ = 0;
  without_gil([&] { engine.reset(); });  // closing a GPU's queues waits for the device
}

std::shared_ptr<Engine> ProcessEngine::get() {
  const pid_t process = getpid();
  if (owner_ == process) return engine_;
  // A child has none of its parent's threads to stop.
  const auto destroy = [process](const Engine* engine) {
    if (getpid() == process) delete engine;
  };
  engine_.reset(new Engine(options_), destroy);
  owner_ = process;
  return engine_;
}

HashOutput ProcessEngine::hash(const Range& message, const Parameters& parameters) {
  const std::shared_ptr<Engine> engine = get();
  return Running([&](OperationOptions options) { return engine->start(message, parameters, std::move(options)); })
      .wait();
}

HashOutput ProcessEngine::hash(const std::shared_ptr<Source>& source, const Parameters& parameters) {
  const std::shared_ptr<Engine> engine = get();
  std::optional<HashOutput> small;
  without_gil([&] { small = engine->hash_if_small(*source, parameters); });
  if (small) return std::move(*small);
  return Running([&](OperationOptions options) { return engine->start(source, parameters, std::move(options)); })
      .wait();
}

HashOutput ProcessEngine::hash_batch(std::vector<MessageRun> messages, const Parameters& parameters,
                                     MutableBytes digests) {
  const std::shared_ptr<Engine> engine = get();
  return Running([&](OperationOptions options) {
           return engine->start_batch(std::move(messages), parameters, digests, std::move(options));
         })
      .wait();
}

}  // namespace hopsum::python
