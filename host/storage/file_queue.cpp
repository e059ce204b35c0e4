#include "storage/file_queue.h"

#include <algorithm>

#include "storage/storage.h"
#include "storage/write_watch.h"
#include "support/url.h"

namespace hopsum {
namespace {

constexpr size_t kGatheredFiles = 96;

// A wait for less than this, or this soon after the last, is not worth flushing output for.
constexpr uint64_t kMinLongSize = uint64_t{16} << 20;
constexpr std::chrono::milliseconds kNoticeInterval{50};

class Entry : public FileBatch::Member {
 public:
  enum class State { kWaiting, kLong, kInTurn, kDone };

  Entry(FileRequest asked, const FileQueue::Options& options, Storage& storage, WriteWatch& watch)
      : request(std::move(asked)), options_(options), storage_(storage), watch_(watch) {
    if (request.function) parameters = request.function->unkeyed();
    is_on_network = is_url(request.path);
  }

  Opened open_file() const {
    Opened file = storage_.open_whole(request, options_.caching);
    if (options_.watches_writes) file.version = watch_.watch(file);
    return file;
  }

  OperationOptions with_progress(OperationOptions options) const {
    if (!options_.on_progress) return options;
    options.on_progress = [also = std::move(options.on_progress), &hear = options_.on_progress,
                           heard = uint64_t{0}](const OperationProgress& progress) mutable {
      if (also) also(progress);
      hear(progress.done_bytes - std::exchange(heard, progress.done_bytes));
    };
    return options;
  }

  FileRequest request;
  FileOutcome outcome;
  std::atomic<State> state = request.function ? State::kWaiting : State::kDone;

 private:
  Opened open() override {
    if (request.origin == NameOrigin::kGiven && !storage_.may_open_ahead(request.path)) return {};
    Opened file = open_file();
    if (file.version.size() >= options_.in_turn_size) file.source = nullptr;
    return file;
  }

  Operation start(Engine& engine, Opened opened, OperationOptions options) override {
    if (opened.version.size() >= kMinLongSize) state = State::kLong;
    return request.function->start(engine, std::move(opened.source), with_progress(std::move(options)));
  }

  void finish(FileOutcome result) override {
    outcome = std::move(result);
    state = State::kDone;
  }

  void on_left_to_caller() override { state = State::kInTurn; }

  const FileQueue::Options& options_;
  Storage& storage_;
  WriteWatch& watch_;
};

class BatchingQueue : public FileQueue {
 public:
  BatchingQueue(Storage& storage, Options options) : storage_(storage), options_(std::move(options)) {}
  ~BatchingQueue() override;

  void add(FileRequest request) override;
  void finish() override;

 private:
  void report_all_but(size_t count);
  void wait_for(Entry& entry);
  void hash_here(Entry& entry);

  Storage& storage_;
  Engine& engine_ = storage_.engine();
  const Options options_;
  WriteWatch watch_;
  const std::shared_ptr<FileBatch> batch_ = std::make_shared<FileBatch>(engine_);
  std::deque<std::shared_ptr<Entry>> entries_;
  std::vector<std::shared_ptr<FileBatch::Member>> gathered_;
  size_t added_since_report_ = 0;
  std::chrono::steady_clock::time_point last_notice_ = std::chrono::steady_clock::now();
};

BatchingQueue::~BatchingQueue() {
  batch_->cancel();
  engine_.work_until([&] { return batch_->is_idle(); });
}

void BatchingQueue::add(FileRequest request) {
  const std::shared_ptr<Entry>& entry =
      entries_.emplace_back(std::make_shared<Entry>(std::move(request), options_, storage_, watch_));
  if (entry->request.function) gathered_.push_back(entry);
  if (++added_since_report_ < kGatheredFiles) return;
  const size_t groups_ahead = std::min(2 * engine_.options().threads + 8, 64U);
  report_all_but(kGatheredFiles * (groups_ahead + engine_.slices_in_transit()));
}

void BatchingQueue::finish() {
  // A lone file has nothing to share a batch with.
  if (entries_.size() == 1 && gathered_.size() == 1) std::exchange(gathered_, {})[0]->on_left_to_caller();
  report_all_but(0);
}

// And any others that are ready.
void BatchingQueue::report_all_but(size_t count) {
  added_since_report_ = 0;
  batch_->add(std::exchange(gathered_, {}));
  while (!entries_.empty() && (entries_.size() > count || entries_.front()->state >= Entry::State::kInTurn)) {
    const std::shared_ptr<Entry> entry = std::move(entries_.front());
    entries_.pop_front();
    wait_for(*entry);
    FileOutcome& outcome = entry->outcome;
    if (entry->state == Entry::State::kInTurn) {
      hash_here(*entry);
    } else if (entry->request.function && !outcome.error) {
      outcome.output = entry->request.function->apply_key(std::move(outcome.output));
    }
    engine_.check_not_cancelled();
    if (outcome.error && outcome.error->ends_the_job()) throw Error(*outcome.error);
    entry->request.done(entry->request.path, outcome);
  }
}

void BatchingQueue::wait_for(Entry& entry) {
  for (Entry::State state = entry.state; state != Entry::State::kDone; state = entry.state) {
    const auto now = std::chrono::steady_clock::now();
    if (options_.before_waiting && (state != Entry::State::kWaiting || now > last_notice_ + kNoticeInterval)) {
      last_notice_ = now;
      options_.before_waiting();
    }
    if (state == Entry::State::kInTurn) return;
    engine_.work_until([&] { return entry.state != state; });
  }
}

void BatchingQueue::hash_here(Entry& entry) {
  try {
    const Opened file = entry.open_file();
    entry.outcome =
        file.version.size() >= options_.in_turn_size
            ? options_.hash_in_turn(entry.request)
            : FileOutcome{
                  {}, entry.request.function->hash(engine_, file.source, entry.with_progress({})), file.version};
  } catch (const Error& error) {
    entry.outcome.error = error;
  }
  batch_->resume();
}

}  // namespace

std::unique_ptr<FileQueue> Storage::queue(FileQueue::Options options) {
  return std::make_unique<BatchingQueue>(*this, std::move(options));
}

}  // namespace hopsum
