#include <list>

#include "calls/wire.h"
#include "engine/message.h"

namespace hopsum::server {
namespace {

constexpr uint64_t kMinProgressStep = 256 * Limits::kMiB;
constexpr uint64_t kMaxProgressSteps = 1000;

class FilesCall : public Call {
 public:
  using Call::Call;

 private:
  void handle(Range request) override {
    if (received_) refuse("HashFiles takes one request");
    received_ = true;
    parse(request, request_,
          RepeatedLimit{{v1::HashFilesRequest::kPathsFieldNumber}, Limits::kPaths, "paths in one request"});
    parameters_ = parameters_of(request_.function());
    request_hold_ = keep(context_.held, request_.SpaceUsedLong());
    at_end([this] {
      const std::lock_guard lock(files_mutex_);
      stopped_ = true;
      for (const std::weak_ptr<Pipeline>& running : pipelines_) {
        if (const auto pipeline = running.lock()) pipeline->cancel();
      }
    });
  }

  void handle_end() override {
    if (!received_) refuse("HashFiles takes one request");
    if (request_.paths().empty()) succeed();
    for (unsigned lane = 0; lane < std::min(context_.executor.threads(), 8U); ++lane) post_next_file();
  }

  void post_next_file() {
    context_.executor.post([this, self = shared_from_this()] { guard([&] { next_file(); }); });
  }

  void next_file() {
    std::unique_lock lock(files_mutex_);
    if (stopped_ || started_ == request_.paths_size()) return;
    const int index = started_++;
    lock.unlock();
    try {
      hash(index, ServedFile::open(context_.roots, request_.paths(index)));
    } catch (const Error&) {
      report(index, []() -> HashOutput { throw; });
    }
  }

  void hash(int index, ServedFile served) {
    const auto node = std::make_shared<HasherConsumer>(parameters_.algorithm);
    const auto done = [=, this, self = shared_from_this(), file = served.file](const std::exception_ptr& error,
                                                                               Usage usage) {
      guard([&] {
        report(index, [&] {
          if (error) std::rethrow_exception(error);
          file->check_unchanged();
          return node->finish(parameters_, std::move(usage));
        });
      });
    };
    const auto pipeline = std::make_shared<Pipeline>(context_.executor, parameters_.algorithm, node, done);
    {
      const std::lock_guard lock(files_mutex_);
      std::erase_if(pipelines_, [](const std::weak_ptr<Pipeline>& finished) { return finished.expired(); });
      pipelines_.push_back(pipeline);
      if (stopped_) pipeline->cancel();
    }

    const uint64_t total = served.whole.size;
    const uint64_t step = std::max(kMinProgressStep, std::bit_ceil(total / kMaxProgressSteps));
    for (uint64_t reached = step; reached < total; reached += step) {
      pipeline->push(served.whole.take(step));
      pipeline->then([=, this](Usage& /*usage*/) {
        v1::HashFilesResponse response;
        response.set_index(index);
        response.mutable_progress()->set_done_bytes(static_cast<int64_t>(reached));
        response.mutable_progress()->set_total_bytes(static_cast<int64_t>(total));
        respond(response.SerializeAsString(), nullptr);
      });
    }
    pipeline->push(std::move(served.whole));
    pipeline->close();
  }

  void report(int index, const std::function<HashOutput()>& outcome) {
    v1::HashFilesResponse response;
    response.set_index(index);
    try {
      put_digest(outcome(), parameters_, *response.mutable_result());
    } catch (const Error&) {
      put_failure(std::current_exception(), *response.mutable_failure());
    }
    // The next file starts when this result has been written, so a client that does not listen stops the work.
    respond(response.SerializeAsString(),
            Hold(nullptr, [this, held = hold(parameters_.length)](const void*) { post_next_file(); }));
    if (++reported_ == request_.paths_size()) succeed();
  }

  v1::HashFilesRequest request_;
  Parameters parameters_;
  Hold request_hold_;
  bool received_ = false;
  std::atomic<int> reported_ = 0;

  std::mutex files_mutex_;  // guards the three below
  std::list<std::weak_ptr<Pipeline>> pipelines_;
  int started_ = 0;
  bool stopped_ = false;
};

}  // namespace

std::shared_ptr<Call> make_files_call(Context& context, Port& port) {
  return std::make_shared<FilesCall>(context, port);
}

}  // namespace hopsum::server
