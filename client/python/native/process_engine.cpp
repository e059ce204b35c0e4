#include "process_engine.h"

#include <unistd.h>

#include "hopsum/cuda.h"

namespace hopsum::python {
namespace {

EngineOptions host_options(Backend backend, unsigned threads) {
  return {.backend = backend, .threads = threads, .find_devices = cuda::find_devices};
}

EngineOptions tensor_options(unsigned threads) {
  EngineOptions options = host_options(Backend::kAuto, threads);
  options.gpu_start_bytes = std::numeric_limits<uint64_t>::max();
  return options;
}

}  // namespace

// Neither is ever destroyed: threads may still use it as the process ends, and CUDA may be gone by then.
ProcessEngine& ProcessEngine::for_host() {
  static ProcessEngine& engine = *new ProcessEngine(host_options(Backend::kAuto, 0));
  return engine;
}

ProcessEngine& ProcessEngine::for_tensors() {
  static ProcessEngine& engine = *new ProcessEngine(tensor_options(0));
  return engine;
}

void ProcessEngine::configure(Backend backend, unsigned threads) {
  ProcessEngine host(host_options(backend, threads));
  host.get();  // which throws if a GPU is wanted and there is none
  for_host() = std::move(host);
  for_tensors() = ProcessEngine(tensor_options(threads));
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
  return run_interruptibly(
      [&, engine = get()](OperationOptions options) { return engine->start(message, parameters, std::move(options)); });
}

HashOutput ProcessEngine::hash_batch(std::vector<MessageRun> messages, const Parameters& parameters,
                                     MutableBytes digests) {
  return run_interruptibly([&, engine = get()](OperationOptions options) {
    return engine->start_batch(std::move(messages), parameters, digests, std::move(options));
  });
}

void ProcessEngine::feed(const Range& bytes, Product product, const std::shared_ptr<Consumer>& consumer,
                         const Algorithm& algorithm, uint64_t position) {
  run_interruptibly([&, engine = get()](OperationOptions options) {
    options.product = product;
    options.consumer = consumer;
    options.position = position;
    return engine->start(bytes, {algorithm}, std::move(options));
  });
}

}  // namespace hopsum::python
