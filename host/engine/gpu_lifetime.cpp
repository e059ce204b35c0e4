// The half of GpuPool that calls the driver: finding GPUs, starting them, running their batches and retiring them.
#include <algorithm>
#include <utility>

#include "engine/gpu_pool.h"

namespace hopsum {
namespace {

using namespace std::chrono_literals;

// Three batches overlap filling, copying and hashing. More keep the bus busy while short messages are being planned.
constexpr size_t kFewestHostSlots = 3, kMostHostSlots = 6;
constexpr size_t kMaxBatchSize = size_t{24} << 20;  // 3,072 threads
constexpr size_t kMinBatchSize = size_t{5} << 20;

// Checking a resident batch takes as long as hashing it, so there are twice as many slots as launches. Several launches
// run at once, since a single one leaves most of the GPU idle while its last threads finish.
constexpr size_t kResidentSlots = 6;
constexpr int kResidentDepth = 3;

constexpr std::chrono::milliseconds kMinStartTimeout = 2min;  // it may include compiling PTX for a newer GPU
constexpr std::chrono::milliseconds kFirstRetryDelay = 250ms, kMaxRetryDelay = 8s;

}  // namespace

GpuPool::Service::Service(Gpu& its_gpu, Input its_input)
    : gpu(its_gpu), input(its_input), ring(input == Input::kFromHost ? 1 : kResidentDepth) {}

void GpuPool::start_all(Input input) {
  const Lock lock(mutex_);
  wanted_everywhere_[static_cast<size_t>(input)] = true;
  survey();
  for (Gpu& gpu : gpus_) open(gpu.service(input));
}

void GpuPool::wait_until_started() {
  Lock lock(mutex_);
  changed_.wait(lock, [&] { return !is_starting(); });
}

void GpuPool::stop() {
  Lock lock(mutex_);
  stopping_ = true;
  changed_.notify_all();
  for (Gpu& gpu : gpus_) {
    gpu.from_host.ring.close();
    gpu.resident.ring.close();
  }
  lock.unlock();
  threads_.stop();
}

void GpuPool::survey() {
  if (is_surveying_ || is_surveyed_) return;
  const auto give_up = [this](const std::string& why) {
    totals_.why_no_gpu = why;
    is_surveyed_ = true;
  };
  if (options_.backend == Backend::kCpu) return give_up("the back end is the CPU");
  if (!options_.find_devices) return give_up("this program was built without CUDA");
  try {
    threads_.start([self = shared_from_this()](const Timed& timed) { self->find_devices(timed); },
                   [this, give_up](const std::string& how) {
                     const Lock lock(mutex_);
                     if (!is_surveyed_) give_up("the driver " + how);
                     announce();
                   });
    is_surveying_ = true;
  } catch (const std::system_error& error) {
    give_up(std::string("cannot start a thread: ") + error.what());
  }
}

// If the driver answers after the deadline, the GPUs that it found still serve later work.
void GpuPool::find_devices(const Timed& timed) {
  DeviceSurvey found;
  try {
    timed(options_.gpu_timeout, [&] { found = options_.find_devices(); });
  } catch (const std::exception& error) {
    if (found.devices.empty() && found.why_none.empty()) found.why_none = error.what();
  }
  const Lock lock(mutex_);
  is_surveyed_ = true;
  totals_.why_no_gpu = found.why_none;
  const size_t share = options_.staging_limit / std::max<size_t>(found.devices.size(), 1);
  host_slots_ = std::clamp(share / kMinBatchSize, kFewestHostSlots, kMostHostSlots);
  batch_capacity_ = std::clamp(share / host_slots_ / kSliceSize * kSliceSize, kMinBatchSize, kMaxBatchSize);
  for (const std::shared_ptr<Device>& device : found.devices) {
    Gpu& gpu = gpus_.emplace_back(device);
    for (const Input input : {Input::kFromHost, Input::kResident}) {
      if (is_wanted_everywhere(input)) open(gpu.service(input));
    }
  }
  announce();
}

void GpuPool::open(Service& service) {
  Gpu& gpu = service.gpu;
  if (service.state >= Service::State::kStarting || gpu.is_retired || stopping_) return;
  if (std::exchange(service.state, Service::State::kStarting) == Service::State::kBusy) return changed_.notify_all();
  if (service.input == Input::kFromHost) {
    if (promised_bytes_ + host_slots_ * batch_capacity_ > options_.staging_limit)
      return retire(gpu, "the memory limit leaves no room for its pinned buffers");
    promised_bytes_ += host_slots_ * batch_capacity_;
  }
  try {
    threads_.start([self = shared_from_this(), &service](const Timed& timed) { self->start(service, timed); },
                   [this, &gpu](const std::string& how) {
                     const Lock lock(mutex_);
                     retire(gpu, "it " + how);
                   });
  } catch (const std::exception& error) {
    retire(gpu, error.what());
  }
}

// Tries to start the service until it is ready. After a failure, it tries again when open() is next called. If the
// service is wanted on every GPU, it also tries again after a growing delay.
void GpuPool::start(Service& service, const Timed& timed) {
  Gpu& gpu = service.gpu;
  const bool is_from_host = service.input == Input::kFromHost;
  const auto is_over = [&] { return stopping_ || gpu.is_retired; };
  const auto is_called = [&] { return is_over() || service.state == Service::State::kStarting; };
  std::vector<GpuQueue> queues;  // declared before the lock, so that unused queues are closed after it is released
  Lock lock(mutex_);
  const size_t slots = host_slots_, capacity = batch_capacity_;
  for (auto delay = kFirstRetryDelay; !is_over(); delay = std::min(2 * delay, kMaxRetryDelay)) {
    const auto limit = gpu.is_ready() ? options_.gpu_timeout : std::max(options_.gpu_timeout, kMinStartTimeout);
    const std::optional<std::string> failure = attempt(gpu, lock, [&] {
      timed(limit, [&] {
        gpu.device->enter();
        queues = is_from_host ? open_queues(*gpu.device, slots, capacity, kMinBatchSize)
                              : open_queues(*gpu.device, kResidentSlots, 0, 0);
      });
    });
    if (!failure || is_over()) break;
    mark_busy(service, *failure);
    is_wanted_everywhere(service.input) ? static_cast<void>(changed_.wait_for(lock, delay, is_called))
                                        : changed_.wait(lock, is_called);
  }
  if (is_over()) return;

  service.state = Service::State::kReady;
  service.why_busy.clear();
  if (is_from_host) ++in_service_;
  try {
    for (GpuQueue& queue : queues) add_slot(service, queue);
  } catch (const std::exception& error) {
    retire(gpu, error.what());
  }
  announce();
}

void GpuPool::add_slot(Service& service, GpuQueue& queue) {
  GpuRing::Slot& slot = service.ring.add_slot(queue, options_.verify_share);
  const auto owned = std::make_shared<GpuQueue>(std::move(queue));
  threads_.start([self = shared_from_this(), &service, &slot,
                  owned](const Timed& timed) { self->serve(service, slot, *owned, timed); },
                 [this, &service, &slot](const std::string& how) {
                   const Lock lock(mutex_);
                   retire(service.gpu, "it " + how);
                   announce(slot.batch.take_answers(false, 0));
                 });
  pinned_bytes_ += slot.batch.capacity();
  has_slots_ = true;
}

void GpuPool::serve(Service& service, GpuRing::Slot& slot, GpuQueue& queue, const Timed& timed) {
  Lock lock(mutex_);
  for (announce(); service.ring.wait_for_batch(slot, lock);) run_batch(service, slot, *queue.queue, timed, lock);
  // Closing a queue waits for the device.
  attempt(service.gpu, lock, [&] {
    timed(options_.gpu_timeout, [&] {
      const std::unique_ptr<DeviceQueue> closing = std::move(queue.queue);
      service.gpu.device->enter();
    });
  });
}

void GpuPool::run_batch(Service& service, GpuRing::Slot& slot, DeviceQueue& queue, const Timed& timed, Lock& lock) {
  Gpu& gpu = service.gpu;
  const Clock::time_point launched = Clock::now();
  Clock::duration on_device{};
  const auto call_device = [&](const std::function<void()>& call) {
    const Clock::time_point start = Clock::now();
    timed(options_.gpu_timeout, [&] {
      gpu.device->enter();
      call();
    });
    on_device += Clock::now() - start;
  };
  bool is_confirmed = false;
  std::optional<std::string> failure;
  if (!gpu.is_retired)
    failure = attempt(gpu, lock, [&] { is_confirmed = slot.batch.run(queue, *gpu.device, call_device); });
  const bool is_news = !std::exchange(service.failed_last_batch, failure.has_value());
  if (failure && !gpu.is_retired) {
    slot.batch.note_failure({gpu.device->ordinal(), *failure});
    if (is_news) report(gpu, " failed a batch, and stays in service: ", *failure);
  }
  ++totals_.batches;
  if (service.input == Input::kFromHost) {
    totals_.batch_bytes += slot.reserved;
    totals_.batch_capacity_bytes += slot.batch.capacity();
  }
  totals_.gathering += launched - slot.begun;
  totals_.on_device += on_device;
  totals_.verifying += Clock::now() - launched - on_device;
  const std::chrono::duration<double> own_time = service.ring.note_return(slot, launched);
  // Once any batch has shown the device to be faulty, its other results are not trusted either.
  announce(slot.batch.take_answers(is_confirmed && !gpu.is_retired, own_time.count()));
}

// Runs `work` with the lock released, and gives the reason if it fails. A DeviceFault also retires the GPU.
template <class Work>
std::optional<std::string> GpuPool::attempt(Gpu& gpu, Lock& lock, const Work& work) {
  lock.unlock();
  try {
    work();
    lock.lock();
    return std::nullopt;
  } catch (const std::exception& error) {
    lock.lock();
    if (dynamic_cast<const DeviceFault*>(&error) != nullptr) retire(gpu, error.what());
    return error.what();
  }
}

void GpuPool::mark_busy(Service& service, const std::string& why) {
  service.state = Service::State::kBusy;
  service.failed_at = Clock::now();
  const bool is_news = service.gpu.why_not_in_service().empty();
  service.why_busy = why;
  if (is_news) report(service.gpu, " is out of service for now: ", why);
  announce();
}

void GpuPool::retire(Gpu& gpu, const std::string& fault) {
  if (std::exchange(gpu.is_retired, true)) return;
  if (gpu.from_host.state == Service::State::kReady) --in_service_;
  gpu.from_host.ring.close();
  gpu.resident.ring.close();
  gpu.why_retired = fault;
  report(gpu, " is out of service: ", fault);
  announce();
}

void GpuPool::report(const Gpu& gpu, const char* what, const std::string& why) noexcept {
  ++totals_.gpu_faults;
  try {
    if (options_.on_gpu_fault && !stopping_) options_.on_gpu_fault(gpu.device->name() + what + why);
  } catch (const std::exception&) {
    return;  // a callback that throws must not keep the GPU's slices from being answered
  }
}

void GpuPool::announce(Workers::Tasks answers) {
  changed_.notify_all();
  if (stopping_) return;
  answers.splice(answers.end(), waiting_for_room_);
  workers_.post_all(std::move(answers));
}

}  // namespace hopsum
