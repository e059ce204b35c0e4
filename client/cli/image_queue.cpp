#include "cli/image_queue.h"

namespace hopsum::cli {
namespace {

// One at a time, since each keeps all cores busy.
class ImageQueue : public FileQueue {
 public:
  ImageQueue(Storage& storage, ImageView view, Options options, std::function<void(const Image&)> on_open)
      : storage_(storage), view_(std::move(view)), options_(std::move(options)), on_open_(std::move(on_open)) {}

  void add(FileRequest request) override {
    FileOutcome outcome;
    try {
      if (request.function) outcome.output = hash(request);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kUnavailable) throw;
      outcome.error = error;
    }
    request.done(request.path, outcome);
  }

  void finish() override {}

 private:
  HashOutput hash(const FileRequest& request) {
    if (options_.before_waiting) options_.before_waiting();
    const std::unique_ptr<Image> image = storage_.open_image(request.path, request.naming, options_.caching, view_);
    if (on_open_) on_open_(*image);
    return request.function->apply_key(image->hash(*request.function->unkeyed(), nullptr, nullptr).digest);
  }

  Storage& storage_;
  const ImageView view_;
  const Options options_;
  const std::function<void(const Image&)> on_open_;
};

}  // namespace

std::unique_ptr<FileQueue> open_queue(const Options& options, Session& session, FileQueue::Options how,
                                      std::function<void(const Image&)> on_open) {
  ImageView view = options.view();
  if (view.is_whole_file()) return session.storage().queue(std::move(how));
  return std::make_unique<ImageQueue>(session.storage(), std::move(view), std::move(how), std::move(on_open));
}

void check_is_no_layer(const std::string& output, const Image& image) {
  struct stat status{};
  if (stat(output.c_str(), &status) != 0) return;
  for (const ImageLayer& layer : image.layers) {
    if (layer.version.is_same_on_any_mount(FileVersion::of(status)))
      throw Error(ErrorKind::kIo, output + ": it is also an input, so it is never written over");
  }
}

}  // namespace hopsum::cli
