#include "dataset/file_queue.h"

#include <algorithm>

#include "support/line_reader.h"

namespace hopsum {
namespace {

constexpr size_t kGatheredFiles = 96;

// A wait for less than this, or this soon after the last, is not worth flushing output for.
constexpr uint64_t kMinLongSize = uint64_t{16} << 20;
constexpr std::chrono::milliseconds kNoticeInterval{50};

}  // namespace

class FileQueue::Entry : public FileBatch::Member {
 public:
  enum class State { kWaiting, kLong, kInTurn, kDone };

  Entry(FileRequest asked, const Options& options) : request(std::move(asked)), options_(options) {
    if (request.function) parameters = request.function->unkeyed();
  }

  std::shared_ptr<File> open_file() const {
    return request.naming == Naming::kGiven ? open_input(request.path, options_.caching)
                                            : File::open(request.path, request.naming, options_.caching);
  }

  FileRequest request;
  FileOutcome outcome;
  std::atomic<State> state = request.function ? State::kWaiting : State::kDone;

 private:
  // Opening a FIFO or a device must wait for its turn.
  FileBatch::Opened open() override {
    struct stat status{};
    if (request.naming == Naming::kGiven &&
        (request.path == "-" || (stat(request.path.c_str(), &status) == 0 && !S_ISREG(status.st_mode))))
      return {};
    const std::shared_ptr<File> file = open_file();
    return {file->version().size < options_.in_turn_size ? file : nullptr, file->version()};
  }

  Operation start(Engine& engine, FileBatch::Opened opened, OperationOptions options) override {
    if (opened.version.size >= kMinLongSize) state = State::kLong;
    return request.function->start(engine, std::move(opened.source), std::move(options));
  }

  void finish(FileOutcome result) override {
    outcome = std::move(result);
    state = State::kDone;
  }

  void hand_to_owner() override { state = State::kInTurn; }

  const Options& options_;
};

FileQueue::~FileQueue() {
  batch_->cancel();
  engine_.runtime().workers.work_until([&] { return batch_->is_idle(); });
}

void FileQueue::add(FileRequest request) {
  const std::shared_ptr<Entry>& entry = entries_.emplace_back(std::make_shared<Entry>(std::move(request), options_));
  if (entry->request.function) gathered_.push_back(entry);
  if (++added_since_report_ == kGatheredFiles)
    report_all_but(kGatheredFiles * std::min(2 * engine_.options().threads + 8, 64U));
}

void FileQueue::then(std::function<void()> action) {
  add({.done = [action = std::move(action)](const std::string& /*path*/, FileOutcome& /*outcome*/) { action(); }});
}

void FileQueue::finish() {
  // A lone file has nothing to share a batch with.
  if (entries_.size() == 1 && gathered_.size() == 1) std::exchange(gathered_, {})[0]->hand_to_owner();
  report_all_but(0);
}

// And any others that are ready.
void FileQueue::report_all_but(size_t count) {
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

void FileQueue::wait_for(Entry& entry) {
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

void FileQueue::hash_here(Entry& entry) {
  try {
    const std::shared_ptr<File> file = entry.open_file();
    const HashFunction& function = *entry.request.function;
    entry.outcome.version = file->version();
    entry.outcome.output = file->version().size >= options_.in_turn_size ? options_.hash_in_turn(file, function)
                                                                         : function.hash(engine_, file);
  } catch (const Error& error) {
    entry.outcome.error = error;
  }
  batch_->resume();
}

}  // namespace hopsum
