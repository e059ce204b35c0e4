#include "engine/scheduler.h"

#include <algorithm>

#include "core/batch_plan.h"
#include "core/sponges.h"
#include "engine/cores.h"

namespace hopsum {
namespace {

// Under kAuto, a smaller slice is done on the CPU before a batch would have left.
constexpr size_t kMinOffloadSize = size_t{256} << 10;

}  // namespace

Scheduler::Scheduler(const EngineOptions& options, Callers callers)
    : options_(options),
      threads_(options.threads > 0 ? options.threads : available_cores()),
      max_workers_(callers == Callers::kWork ? threads_ - 1 : threads_) {
  if (options.backend != Backend::kGpu) return;
  start_gpus();
  if (!can_serve()) {
    offload_owner_->stop();
    throw no_gpu();
  }
}

Scheduler::~Scheduler() {
  Lock lock(mutex_);
  stopping_ = true;
  lock.unlock();
  if (Offload* offload = offload_) offload->stop();
  work_ready_.notify_all();
  for (std::thread& worker : workers_) worker.join();
  for (lock.lock(); run_one(lock);) {
  }
}

void Scheduler::submit(Slice slice) {
  const Lock lock(mutex_);
  submitted_bytes_ += slice.input.size;
  if (options_.find_devices && submitted_bytes_ >= options_.gpu_start_bytes) begin_offload();
  std::deque<Queued>& queue = slices_[slice.job.get()];
  if (queue.empty()) turns_.push_back(slice.job.get());
  queue.push_back({std::move(slice), Clock::now()});
  ++statistics_.queued_slices;
  wake_one();
}

void Scheduler::post(std::function<void()> task) {
  const Lock lock(mutex_);
  tasks_.push_back(std::move(task));
  wake_one();
}

void Scheduler::work_until(const std::function<bool()>& done) {
  Lock lock(mutex_);
  while (!done()) {
    if (!run_one(lock)) progress_made_.wait(lock);
  }
}

size_t Scheduler::window() const {
  const Offload* offload = offload_;
  return 4 * threads_ + (offload != nullptr && offload->in_service() ? 2 * offload->pool_bytes() / kSliceSize : 0);
}

void Scheduler::start_gpus() {
  Lock lock(mutex_);
  begin_offload();
  lock.unlock();
  if (Offload* offload = offload_) offload->wait_until_started();
}

bool Scheduler::can_serve() const { return options_.backend != Backend::kGpu || offload_.load()->in_service(); }

DeviceList Scheduler::devices() const {
  const OffloadStatistics offload = statistics().offload;
  DeviceList list{offload.devices, options_.backend == Backend::kCpu ? "the back end is the CPU" : offload.why_none};
  if (list.devices.empty() && list.why_no_gpu.empty()) list.why_no_gpu = "GPUs are still starting";
  const std::string threads = std::to_string(threads_) + (threads_ == 1 ? " thread" : " threads");
  list.devices.insert(list.devices.begin(), {"cpu", options_.kernel->name + (", " + threads), ""});
  return list;
}

SchedulerStatistics Scheduler::statistics() const {
  const Lock lock(mutex_);
  SchedulerStatistics statistics = statistics_;
  if (offload_owner_) statistics.offload = offload_owner_->statistics();
  return statistics;
}

void Scheduler::work() {
  Lock lock(mutex_);
  while (!stopping_) {
    if (run_one(lock)) continue;
    ++idle_workers_;
    work_ready_.wait(lock);
    --idle_workers_;
  }
}

// Tasks and slices alternate, so that neither can starve the other.
bool Scheduler::run_one(Lock& lock) {
  tasks_first_ = !tasks_first_;
  const bool ran = tasks_first_ ? run_task(lock) || run_slice(lock) : run_slice(lock) || run_task(lock);
  if (ran) progress_made_.notify_all();
  return ran;
}

bool Scheduler::run_task(Lock& lock) {
  if (tasks_.empty()) return false;
  std::function<void()> task = std::move(tasks_.front());
  tasks_.pop_front();
  lock.unlock();
  task();
  task = nullptr;
  lock.lock();
  return true;
}

bool Scheduler::run_slice(Lock& lock) {
  if (turns_.empty()) return false;
  const auto queue = slices_.find(turns_.front());
  Queued& next = queue->second.front();
  const bool gpu_only = options_.backend == Backend::kGpu;
  const bool cancelled = next.slice.job->cancelled || stopping_;
  std::optional<Offload::Lease> lease;
  if (offload_owner_ && !cancelled && (gpu_only || next.slice.input.size >= kMinOffloadSize)) {
    // A batch is begun only for work that the cores would not reach at once.
    lease = offload_owner_->lease(next.slice, gpu_only || statistics_.queued_slices > 2 * threads_);
    if (!lease && gpu_only && offload_owner_->in_service()) return false;
  }

  Slice slice = std::move(next.slice);
  statistics_.queued += Clock::now() - next.since;
  --statistics_.queued_slices;
  queue->second.pop_front();
  if (queue->second.empty()) {
    slices_.erase(queue);
  } else {
    turns_.push_back(turns_.front());
  }
  turns_.pop_front();
  if (!lease && !cancelled && !gpu_only) statistics_.usage["cpu"] += slice.input.size;
  lock.unlock();

  if (lease) {
    offload_.load()->fill(*lease, std::move(slice));
  } else {
    SliceResult result = cancelled  ? SliceResult{{}, {}, cancellation()}
                         : gpu_only ? SliceResult{{}, {}, std::make_exception_ptr(no_gpu())}
                                    : hash_on_cpu(slice);
    slice.input = {};
    slice.done(std::move(result));
  }
  slice = {};
  lock.lock();
  return true;
}

SliceResult Scheduler::hash_on_cpu(const Slice& slice) const {
  thread_local Buffer scratch;
  try {
    SliceResult result{Bytes(slice.item_count() * slice.item_output_size()), {{"cpu", slice.input.size}}, nullptr};
    const ByteView input = slice.input.view(scratch);
    if (slice.is_leaves()) {
      hash_leaves_on(*options_.kernel, slice.parameters->algorithm, input, result.output.data());
    } else {
      hash_batch_on(*options_.kernel, *slice.parameters, unpack(input.data(), slice.lengths), result.output.data());
    }
    return result;
  } catch (...) {
    return {{}, {}, std::current_exception()};
  }
}

void Scheduler::begin_offload() {
  if (offload_owner_ || stopping_ || options_.backend == Backend::kCpu) return;
  // Results are taken up by workers, so that no final node holds up a GPU's thread.
  const auto finish = [this](Slice slice, SliceResult result) {
    const Lock lock(mutex_);
    if (!result.error) add_usage(statistics_.usage, result.usage);
    tasks_.emplace_back(
        [done = std::move(slice.done), result = std::move(result)]() mutable { done(std::move(result)); });
    wake_one();
  };
  const auto room_changed = [this] {
    const Lock lock(mutex_);
    work_ready_.notify_all();
    progress_made_.notify_all();
  };
  offload_owner_ = Offload::start(options_, {finish, [this](Slice slice) { submit(std::move(slice)); }, room_changed});
  offload_ = offload_owner_.get();
}

void Scheduler::wake_one() {
  progress_made_.notify_all();
  work_ready_.notify_one();
  const bool outnumbered = tasks_.size() + statistics_.queued_slices > idle_workers_;
  if (outnumbered && workers_.size() < max_workers_ && !stopping_) workers_.emplace_back(&Scheduler::work, this);
}

Error Scheduler::no_gpu() const {
  const OffloadStatistics offload = offload_.load()->statistics();
  std::string reasons = offload.why_none;
  for (const DeviceStatus& device : offload.devices)
    reasons += (reasons.empty() ? "" : "; ") + device.name + ": " + device.fault;
  return {ErrorKind::kUnavailable, "no usable GPU: " + reasons};
}

}  // namespace hopsum
