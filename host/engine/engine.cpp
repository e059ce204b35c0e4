#include "hopsum/engine.h"

#include <algorithm>
#include <utility>

#include "core/batch_plan.h"
#include "core/kernel.h"
#include "engine/cores.h"
#include "engine/operation_state.h"
#include "input/buffer.h"

namespace hopsum {
namespace {

// Below this, waking another core costs about what it saves.
constexpr size_t kMinSharedSize = size_t{3} << 20;

EngineOptions with_threads(EngineOptions options) {
  if (options.threads == 0) options.threads = available_cores();
  return options;
}

// Throws unless they can be hashed.
size_t size_of_digests(const std::vector<MessageRun>& messages, const Parameters& parameters) {
  parameters.validate();
  size_t count = 0;
  for (const MessageRun& run : messages) {
    count += run.lengths.size();
    uint64_t left = run.bytes.size;
    if (!std::ranges::all_of(run.lengths,
                             [&](uint64_t length) { return length <= std::exchange(left, left - length); }) ||
        left > 0)
      throw Error(ErrorKind::kInvalidArgument, "the lengths of the messages do not add up to their bytes");
  }
  return hopsum::size_of_digests(count, parameters);
}

}  // namespace

Runtime::Runtime(EngineOptions chosen) : options(with_threads(std::move(chosen))) {}

Runtime::~Runtime() {
  workers.stop();
  gpus->stop();
}

Engine::Engine(const EngineOptions& options) : runtime_(std::make_unique<Runtime>(options)) {
  if (options.backend != Backend::kGpu) return;
  runtime_->gpus->start_all(GpuPool::Input::kResident);  // which tests them, and takes little memory
  wait_for_gpus();
  runtime_->gpus->require_one(options.tolerates_busy_gpus);
}

Engine::~Engine() = default;

Operation Engine::start(std::shared_ptr<Source> source, const Parameters& parameters, OperationOptions options) {
  const std::optional<uint64_t> size = source->size();
  if (auto elsewhere =
          size ? runtime_->runner().start_elsewhere({source, 0, *size}, parameters, options) : std::nullopt)
    return std::move(*elsewhere);
  OpenOperation operation = open_message(*runtime_, parameters, std::move(options), size);
  operation.append(std::move(source));
  operation.close();
  return operation;
}

Operation Engine::start(Range range, const Parameters& parameters, OperationOptions options) {
  if (auto elsewhere = runtime_->runner().start_elsewhere(range, parameters, options)) return std::move(*elsewhere);
  OpenOperation operation = open_message(*runtime_, parameters, std::move(options), range.size);
  operation.append(std::move(range));
  operation.close();
  return operation;
}

// Chaining values, or a late customization, could not follow bytes that went elsewhere whole.
OpenOperation Engine::open(const Parameters& parameters, OperationOptions options) {
  if (!options.consumer) options.consumer = std::make_shared<Consumer>();
  return open_message(*runtime_, parameters, std::move(options), std::nullopt);
}

Operation Engine::start_batch(std::vector<MessageRun> messages, const Parameters& parameters, MutableBytes digests,
                              OperationOptions options) {
  if (digests.size() != size_of_digests(messages, parameters))
    throw Error(ErrorKind::kInvalidArgument, "the room for the digests is not their size");
  return hopsum::start_batch(*runtime_, std::move(messages), parameters, digests, std::move(options));
}

bool Engine::is_too_small_to_share(uint64_t size) const {
  return size < kMinSharedSize && options().backend != Backend::kGpu && !runtime_->daemons;
}

Result Engine::hash(ByteView message, const Parameters& parameters) {
  parameters.validate();
  if (!is_too_small_to_share(message.size()))
    return start(range_over(message), parameters).wait().result(parameters.length);
  Hasher hasher(parameters.algorithm, *options().kernel);
  hasher.finish_with(message, parameters.customization, parameters.domain);
  Result result{Bytes(parameters.length), message.size(), {{"cpu", message.size()}}};
  hasher.squeeze(result.digest);
  return result;
}

std::optional<HashOutput> Engine::hash_if_small(const Source& source, const Parameters& parameters) {
  const std::optional<uint64_t> size = source.size();
  if (!size || *size > kSliceSize || !is_too_small_to_share(*size)) return std::nullopt;
  if (const Extent first = source.extent_at(0); first.is_hole || first.end < *size) return std::nullopt;
  parameters.validate();
  const Buffer bytes(*size, alignof(std::max_align_t));
  source.read(0, bytes.bytes());
  source.check_unchanged();
  Hasher hasher(parameters.algorithm, *options().kernel);
  hasher.finish_with(bytes.bytes(), parameters.customization, parameters.domain);
  return HashOutput::of(std::move(hasher), {{"cpu", *size}});
}

Result Engine::hash_file(const std::string& path, const Parameters& parameters) {
  return with_error_prefix(path, [&] {
    const std::shared_ptr<Source> file = open_file(path);
    const std::optional<HashOutput> small = hash_if_small(*file, parameters);
    return (small ? *small : start(file, parameters).wait()).result(parameters.length);
  });
}

Result Engine::hash_batch(std::span<const ByteView> messages, const Parameters& parameters) {
  std::vector<MessageRun> run(1, {range_over_all(messages), {}});
  run[0].lengths.resize(messages.size());
  std::ranges::transform(messages, run[0].lengths.begin(), &ByteView::size);
  return hash_runs(std::move(run), parameters);
}

Result Engine::hash_runs(std::vector<MessageRun> messages, const Parameters& parameters) {
  Bytes digests(size_of_digests(messages, parameters));
  HashOutput output = hopsum::start_batch(*runtime_, std::move(messages), parameters, digests, {}).wait();
  return {std::move(digests), output.size, std::move(output.usage)};
}

void Engine::start_gpus() { runtime_->gpus->start_all(GpuPool::Input::kFromHost); }
void Engine::wait_for_gpus() { runtime_->gpus->wait_until_started(); }

// No bytes, but on that GPU, are what ties a slice to it.
void Engine::run_on_gpu(std::function<void(int gpu)> work, std::optional<int> gpu) {
  std::exception_ptr error;
  std::atomic<bool> is_done = false;
  runtime_->dispatcher.submit({.kind = Slice::Kind::kGpuWork,
                               .job = std::make_shared<Job>(),
                               .parameters = nullptr,
                               .input = gpu ? range_over({nullptr, Memory::Kind::kDevice, *gpu}, 0) : Range(),
                               .work = std::move(work),
                               .done = [&](const SliceResult& result) {
                                 error = result.error;
                                 is_done = true;
                               }});
  runtime_->workers.work_until([&] { return is_done.load(); });
  if (error) std::rethrow_exception(error);
}

void Engine::cancel() { runtime_->is_cancelled = true; }

void Engine::check_not_cancelled() const {
  if (runtime_->is_cancelled) std::rethrow_exception(cancellation());
}

uint64_t Engine::done_bytes() const { return runtime_->done_bytes; }
void Engine::count_done(int64_t bytes) { runtime_->done_bytes += bytes; }

void Engine::post(std::function<void()> task) { runtime_->workers.post(std::move(task)); }
void Engine::work_until(const std::function<bool()>& is_done) { runtime_->workers.work_until(is_done); }

void Engine::for_each(size_t count, const std::function<void(size_t)>& work) {
  runtime_->workers.for_each(count, work);
}

void Engine::sleep_until(std::chrono::steady_clock::time_point time) { runtime_->workers.sleep_until(time); }

BufferPool& Engine::buffers() { return runtime_->readers.buffers(); }
size_t Engine::slices_at_once() const { return runtime_->runner().window(); }
size_t Engine::slices_in_transit() const { return runtime_->runner().slices_in_transit(); }

void Engine::use_daemons(const std::function<std::unique_ptr<SliceRunner>(Runtime&)>& connect) {
  runtime_->daemons = connect(*runtime_);
}

bool Engine::uses_daemons() const { return runtime_->daemons != nullptr; }

const EngineOptions& Engine::options() const { return runtime_->options; }

EngineStatus Engine::status() const {
  EngineStatus status;
  runtime_->gpus->describe(status);
  runtime_->dispatcher.describe(status);
  if (status.devices.empty() && status.why_no_gpu.empty())
    status.why_no_gpu = status.is_starting_gpus ? "GPUs are still starting" : "no GPU has been needed";
  const std::string threads = std::to_string(options().threads) + (options().threads == 1 ? " thread" : " threads");
  status.devices.insert(status.devices.begin(), {"cpu", options().kernel->name + (", " + threads), ""});
  return status;
}

}  // namespace hopsum
