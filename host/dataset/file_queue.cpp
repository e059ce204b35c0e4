#include "dataset/file_queue.h"

#include <algorithm>

namespace hopsum {
namespace {

constexpr size_t kGatheredFiles = 96;

// A wait for less than this, or this soon after the last, is not worth flushing output for.
constexpr uint64_t kMinLongSize = uint64_t{16} << 20;
constexpr std::chrono::milliseconds kNoticeInterval{50};

class Entry : public FileBatch::Member {
 public:
  enum class State { kWaiting, kLong, kInTurn, kDone };

  Entry(FileRequest asked, const FileQueue::Options& options, const FileSystem& files)
      : request(std::move(asked)), options_(options), files_(files) {
    if (request.function) parameters = request.function->unkeyed();
  }

  std::shared_ptr<File> open_file() const {
    return request.naming == Naming::kGiven && request.path == "-"
               ? File::standard_input(options_.caching)
               : File::open(request.path, request.naming, options_.caching, files_);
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
  // Opening a FIFO or a device must wait for its turn.
  FileBatch::Opened open() override {
    if (request.naming == Naming::kGiven && (request.path == "-" || !S_ISREG(files_.status(request.path).st_mode)))
      return {};
    const std::shared_ptr<File> file = open_file();
    return {file->version().size < options_.in_turn_size ? file : nullptr, file->version()};
  }

  Operation start(Engine& engine, FileBatch::Opened opened, OperationOptions options) override {
    if (opened.version.size >= kMinLongSize) state = State::kLong;
    return request.function->start(engine, std::move(opened.source), with_progress(std::move(options)));
  }

  void finish(FileOutcome result) override {
    outcome = std::move(result);
    state = State::kDone;
  }

  void hand_to_owner() override { state = State::kInTurn; }

  const FileQueue::Options& options_;
  const FileSystem& files_;
};

class LocalQueue : public FileQueue {
 public:
  LocalQueue(Engine& engine, Options options, const FileSystem& files)
      : engine_(engine), options_(std::move(options)), files_(files) {}
  ~LocalQueue() override;

  void add(FileRequest request) override;
  void finish() override;

 private:
  void report_all_but(size_t count);
  void wait_for(Entry& entry);
  void hash_here(Entry& entry);

  Engine& engine_;
  const Options options_;
  const FileSystem& files_;
  const std::shared_ptr<FileBatch> batch_ = std::make_shared<FileBatch>(engine_);
  std::deque<std::shared_ptr<Entry>> entries_;
  std::vector<std::shared_ptr<FileBatch::Member>> gathered_;
  size_t added_since_report_ = 0;
  std::chrono::steady_clock::time_point last_notice_ = std::chrono::steady_clock::now();
};

LocalQueue::~LocalQueue() {
  batch_->cancel();
  engine_.runtime().workers.work_until([&] { return batch_->is_idle(); });
}

void LocalQueue::add(FileRequest request) {
  const std::shared_ptr<Entry>& entry =
      entries_.emplace_back(std::make_shared<Entry>(std::move(request), options_, files_));
  if (entry->request.function) gathered_.push_back(entry);
  if (++added_since_report_ < kGatheredFiles) return;
  const size_t groups_ahead = std::min(2 * engine_.options().threads + 8, 64U);
  report_all_but(kGatheredFiles * (groups_ahead + engine_.runtime().runner().slices_in_transit()));
}

void LocalQueue::finish() {
  // A lone file has nothing to share a batch with.
  if (entries_.size() == 1 && gathered_.size() == 1) std::exchange(gathered_, {})[0]->hand_to_owner();
  report_all_but(0);
}

// And any others that are ready.
void LocalQueue::report_all_but(size_t count) {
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
    // With no GPU or daemon left, every later file would fail in the same way.
    if (outcome.error && outcome.error->kind() == ErrorKind::kUnavailable) throw Error(*outcome.error);
    entry->request.done(entry->request.path, outcome);
  }
}

void LocalQueue::wait_for(Entry& entry) {
  for (Entry::State state = entry.state; state != Entry::State::kDone; state = entry.state) {
    const auto now = std::chrono::steady_clock::now();
    if (options_.before_waiting && (state != Entry::State::kWaiting || now > last_notice_ + kNoticeInterval)) {
      last_notice_ = now;
      options_.before_waiting();
    }
    if (state == Entry::State::kInTurn) return;
    engine_.runtime().workers.work_until([&] { return entry.state != state; });
  }
}

void LocalQueue::hash_here(Entry& entry) {
  try {
    const std::shared_ptr<File> file = entry.open_file();
    entry.outcome =
        file->version().size >= options_.in_turn_size
            ? options_.hash_in_turn(entry.request)
            : FileOutcome{{}, entry.request.function->hash(engine_, file, entry.with_progress({})), file->version()};
  } catch (const Error& error) {
    entry.outcome.error = error;
  }
  batch_->resume();
}

}  // namespace

std::unique_ptr<FileQueue> make_file_queue(Engine& engine, FileQueue::Options options, const FileSystem& files) {
  return std::make_unique<LocalQueue>(engine, std::move(options), files);
}

}  // namespace hopsum
