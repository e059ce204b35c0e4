#include "image/image.h"

namespace hopsum {
namespace {

// One at a time, since each keeps all cores busy.
class ImageQueue : public FileQueue {
 public:
  ImageQueue(Session& session, ImageView view, Options options, std::function<void(const Image&)> on_open)
      : session_(session), view_(std::move(view)), options_(std::move(options)), on_open_(std::move(on_open)) {}

  void add(FileRequest request) override {
    FileOutcome outcome;
    try {
      if (request.function) outcome.output = hash(request);
    } catch (const Error& error) {
      if (error.ends_the_job()) throw;
      outcome.error = error;
    }
    request.done(request.path, outcome);
  }

  void finish() override {}

 private:
  HashOutput hash(const FileRequest& request) {
    if (!request.function->unkeyed()) refuse("this function hashes only whole files");
    if (options_.before_waiting) options_.before_waiting();
    const std::shared_ptr<Image> image = open_image(session_, request.path, request.origin, options_.caching, view_);
    if (on_open_) on_open_(*image);
    return request.function->apply_key(image->hash(*request.function->unkeyed(), nullptr, nullptr).digest);
  }

  Session& session_;
  const ImageView view_;
  const Options options_;
  const std::function<void(const Image&)> on_open_;
};

}  // namespace

std::unique_ptr<FileQueue> open_queue(Session& session, const ImageView& view, FileQueue::Options options,
                                      std::function<void(const Image&)> on_open) {
  if (view.is_whole_file()) return session.storage().queue(std::move(options));
  return std::make_unique<ImageQueue>(session, view, std::move(options), std::move(on_open));
}

}  // namespace hopsum
