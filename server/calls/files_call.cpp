#include "calls/wire.h"
#include "storage/file_batch.h"
#include "support/url.h"

namespace hopsum::server {
namespace {

constexpr uint64_t kMinProgressStep = 256 * Limits::kMiB;
constexpr uint64_t kMaxProgressSteps = 1000;

// Limits the files whose results have not been written yet, so that the work stops if the client does not read.
constexpr uint64_t kMaxUnwritten = 256, kMaxUnwrittenBytes = 4 * Limits::kMiB;

class FilesCall : public Call {
 public:
  using Call::Call;

 private:
  class RequestedFile : public FileBatch::Member {
   public:
    RequestedFile(std::shared_ptr<FilesCall> call, int index) : call_(std::move(call)), index_(index) {
      parameters = call_->parameters_;
      is_on_network = is_url(path());
    }

   private:
    const std::string& path() const { return call_->request_.paths(index_); }

    Opened open() override {
      if (is_on_network) return call_->storage_->open_whole({path()}, Caching::kAuto);
      const std::shared_ptr<File> file = call_->context_.roots.open_file(path());
      Version::Stamp stamp = file->version().stamp();
      if (file->is_block_device()) stamp.size = *file->size();
      return {file, Version(stamp)};
    }

    Operation start(Engine& engine, Opened opened, OperationOptions options) override {
      const ServedFile served = ServedFile::of(opened, path());
      const uint64_t total = served.whole.size;
      const uint64_t step = std::max(kMinProgressStep, std::bit_ceil(total / kMaxProgressSteps));
      options.on_progress = [=, this, also = options.on_progress,
                             next = step](const OperationProgress& progress) mutable {
        also(progress);
        for (; next <= progress.done_bytes && next < total; next += step) call_->report_progress(index_, next, total);
      };
      OpenOperation operation = engine.open(*parameters, std::move(options));
      operation.append(served.whole);
      operation.then([file = served.file](Usage& /*usage*/) { file->check_unchanged(); });
      operation.close();
      return operation;
    }

    void finish(FileOutcome outcome) override {
      call_->guard([&] { call_->report(index_, outcome); });
    }

    const std::shared_ptr<FilesCall> call_;
    const int index_;
  };

  void handle(Range request) override {
    if (parameters_) refuse("HashFiles takes one request");
    parse(request, request_,
          RepeatedLimit{{v1::HashFilesRequest::kPathsFieldNumber}, Limits::kPaths, "paths in one request"});
    parameters_ = std::make_shared<const Parameters>(parameters_of(request_.function()));
    request_hold_ = keep(context_.held, request_.SpaceUsedLong());
    at_end([batch = batch_] { batch->cancel(); });
  }

  void handle_end() override {
    if (!parameters_) refuse("HashFiles takes one request");
    if (request_.paths().empty()) succeed();
    add_files(0);
  }

  // Adds at least a quarter of the window at a time, so that small files can share a batch.
  void add_files(int written) {
    const int window =
        static_cast<int>(std::clamp<uint64_t>(kMaxUnwrittenBytes / parameters_->length, 4, kMaxUnwritten));
    std::vector<std::shared_ptr<FileBatch::Member>> files;
    std::unique_lock lock(files_mutex_);
    if (begun_ - written > window - window / 4) return;
    for (; begun_ < std::min(written + window, request_.paths_size()); ++begun_)
      files.push_back(std::make_shared<RequestedFile>(std::static_pointer_cast<FilesCall>(shared_from_this()), begun_));
    lock.unlock();
    batch_->add(std::move(files));
  }

  void report_progress(int index, uint64_t done, uint64_t total) {
    v1::HashFilesResponse response;
    response.set_index(index);
    response.mutable_progress()->set_done_bytes(static_cast<int64_t>(done));
    response.mutable_progress()->set_total_bytes(static_cast<int64_t>(total));
    respond(response.SerializeAsString(), nullptr);
  }

  void report(int index, const FileOutcome& outcome) {
    v1::HashFilesResponse response;
    response.set_index(index);
    if (outcome.error) {
      put_failure(*outcome.error, *response.mutable_failure());
    } else {
      put_digest(outcome.output, *parameters_, *response.mutable_result());
    }
    respond(response.SerializeAsString(),
            Hold(nullptr, [this, held = hold(parameters_->length)](const void*) { add_files(++written_); }));
    if (++reported_ == request_.paths_size()) succeed();
  }

  v1::HashFilesRequest request_;
  std::shared_ptr<const Parameters> parameters_;
  Hold request_hold_;
  const std::unique_ptr<Storage> storage_ = context_.storage();
  const std::shared_ptr<FileBatch> batch_ = std::make_shared<FileBatch>(context_.engine);
  std::atomic<int> reported_ = 0, written_ = 0;

  std::mutex files_mutex_;  // guards the one below
  int begun_ = 0;
};

}  // namespace

std::shared_ptr<Call> make_files_call(Context& context, Port& port) {
  return std::make_shared<FilesCall>(context, port);
}

}  // namespace hopsum::server
