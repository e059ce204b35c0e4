// Named files, hashed by the daemons in batches.
#include <algorithm>

#include "remote/ordered_batches.h"
#include "remote/server_file.h"
#include "remote/server_storage.h"

namespace hopsum::remote {
namespace {

// A smaller file is hashed whole by one daemon, unless it is the only input.
constexpr uint64_t kMinStripedServerFile = uint64_t{1} << 30;

class ServerQueue : public FileQueue {
 public:
  ServerQueue(DaemonStorage& storage, Options options) : storage_(storage), options_(std::move(options)) {}

  void add(FileRequest request) override {
    storage_.engine().check_not_cancelled();
    if (request.function && request.origin == NameOrigin::kGiven && request.path == "-") {
      request.hashed = std::make_shared<FileOutcome>(
          Error(ErrorKind::kInvalidArgument, "the daemon cannot read this process's standard input"));
    }
    if (is_for_daemons(request) && (request.version.size() >= options_.in_turn_size ||
                                    (request.version.size() >= kMinStripedServerFile && may_stripe(request)))) {
      report_all();
      hash_in_turn(request);
    }
    if (!is_for_daemons(request) && gathered_.empty() && sent_.empty()) return report(request);
    if (is_for_daemons(request)) gather(request);
    gathered_.push_back(std::move(request));
    if (gathered_.size() >= kBatchFiles || gathered_bytes_ >= batch_bytes_ || message_bytes_ >= kBatchNameBytes) send();
  }

  void finish() override {
    if (sent_.empty() && gathered_.size() == 1 && is_for_daemons(gathered_[0]) && may_stripe(gathered_[0])) {
      request_.Clear();
      hash_in_turn(gathered_[0]);
    }
    report_all();
  }

 private:
  using Answers = std::vector<v1::DescribeFilesResponse::File>;

  static bool is_for_daemons(const FileRequest& request) { return request.function && !request.hashed; }

  bool may_stripe(const FileRequest& request) const {
    return storage_.stripes() && request.function->parameters().algorithm.is_tree() &&
           options_.caching == Caching::kAuto && !options_.watches_writes;
  }

  void hash_in_turn(FileRequest& request) {
    if (options_.before_waiting) options_.before_waiting();
    FileOutcome outcome;
    try {
      if (request.version.size() >= options_.in_turn_size) {
        outcome = options_.hash_in_turn(request);
        request.function = nullptr;  // its key has been applied
      } else {
        outcome.version = request.version == Version() ? storage_.status(request.path).version : request.version;
        outcome.output = hash_on_many_daemons(storage_.fleet(), storage_.engine(), storage_.open(request.path),
                                              *request.function->unkeyed());
        if (!storage_.status(request.path).version.is_same_on_any_mount(outcome.version)) throw file_changed();
      }
    } catch (const Error& error) {
      outcome.error = error;
    }
    request.hashed = std::make_shared<FileOutcome>(std::move(outcome));
  }

  void gather(const FileRequest& request) {
    const std::shared_ptr<const Parameters>& parameters = request.function->unkeyed();
    if (!request_.files().empty() && parameters != parameters_ && *parameters != *parameters_) send();
    parameters_ = parameters;
    v1::DescribeFilesRequest::File& file = *request_.add_files();
    file.set_path(storage_.absolute(request.path));
    file.set_no_follow(request.origin == NameOrigin::kFound);
    gathered_bytes_ += request.version == Version() ? mean_size_ : request.version.size();
    message_bytes_ += file.path().size() + parameters->length;
  }

  // What all the paths start with is sent once.
  void take_out_prefix() {
    std::string_view shared = request_.files(0).path();
    for (const v1::DescribeFilesRequest::File& file : request_.files())
      shared =
          shared.substr(0, std::min<size_t>(4096, std::ranges::mismatch(shared, file.path()).in1 - shared.begin()));
    request_.set_prefix(shared);
    for (v1::DescribeFilesRequest::File& file : *request_.mutable_files())
      file.mutable_path()->erase(0, request_.prefix().size());
  }

  void send() {
    if (gathered_.empty()) return;
    if (!request_.files().empty()) {
      take_out_prefix();
      *request_.mutable_function() = function_of(*parameters_);
      request_.set_watch_writes(options_.watches_writes);
      wire::put_caching(options_.caching, request_);
    }
    const auto counted = std::make_shared<uint64_t>(0);
    std::vector<std::string> paths = paths_in(request_.files(), request_.prefix());
    batches_.start(std::move(paths), [request = std::exchange(request_, {}), counted, &engine = storage_.engine(),
                                      &on_progress = options_.on_progress](const Connection& daemon,
                                                                           const Interrupt& check_running) {
      const Interrupt check = [&] {
        check_running();
        if (on_progress) on_progress(0);  // which may throw
      };
      const auto count = [&](uint64_t done) {
        if (done > *counted) engine.count_done(done - std::exchange(*counted, done));
      };
      Answers answers = request.files().empty() ? Answers() : describe_files(daemon, request, check, count);
      uint64_t total = 0;
      for (const v1::DescribeFilesResponse::File& answer : answers) total += answer.entry().result().total_bytes();
      count(total);
      return answers;
    });
    sent_.push_back(std::exchange(gathered_, {}));
    gathered_bytes_ = message_bytes_ = 0;
    while (batches_.is_full() || batches_.has_result()) report_oldest();
  }

  void report_all() {
    send();
    while (!sent_.empty()) report_oldest();
  }

  void report_oldest() {
    if (options_.before_waiting && !batches_.has_result()) options_.before_waiting();
    std::vector<FileRequest> requests = std::move(sent_.front());
    sent_.pop_front();
    const Answers answers = batches_.take();
    uint64_t total = 0;
    for (auto answer = answers.begin(); FileRequest& request : requests) {
      if (is_for_daemons(request)) {
        request.hashed = std::make_shared<FileOutcome>(outcome_of(answer++->entry(), *request.function->unkeyed()));
        Version& version = request.hashed->version;
        if (version.is_same_on_any_mount(request.version)) version = request.version;
        total += request.hashed->output.size;
      }
      report(request);
    }
    if (!answers.empty()) mean_size_ = total / answers.size();
  }

  static void report(const FileRequest& request) {
    FileOutcome none;
    FileOutcome& outcome = request.hashed ? *request.hashed : none;
    if (outcome.error && outcome.error->ends_the_job()) throw Error(*outcome.error);
    if (request.function && !outcome.error) outcome.output = request.function->apply_key(std::move(outcome.output));
    request.done(request.path, outcome);
  }

  DaemonStorage& storage_;
  const Options options_;
  std::vector<FileRequest> gathered_;
  v1::DescribeFilesRequest request_;
  std::shared_ptr<const Parameters> parameters_;
  uint64_t gathered_bytes_ = 0, message_bytes_ = 0;
  // Under a rate, a full batch could take minutes to give its first result.
  const uint64_t batch_bytes_ = std::min(kBatchBytes, storage_.fleet().rate().value_or(UINT64_MAX) / 4);
  uint64_t mean_size_ = batch_bytes_ / 2;  // of the latest files, for those whose size is not known
  std::deque<std::vector<FileRequest>> sent_;
  OrderedBatches<Answers> batches_{storage_.fleet()};
};

}  // namespace

std::unique_ptr<FileQueue> DaemonStorage::queue(FileQueue::Options options) {
  return std::make_unique<ServerQueue>(*this, std::move(options));
}

}  // namespace hopsum::remote
