#pragma once

#include "cli/options.h"

namespace hopsum::cli {

// The storage's own queue, or with --image or --range one that hashes those bytes of each file. `on_open` may throw to
// refuse an image.
std::unique_ptr<FileQueue> open_queue(const Options& options, Session& session, FileQueue::Options how,
                                      std::function<void(const Image&)> on_open = {});

// Throws if `output` is one of the files that the image is read from.
void check_is_no_layer(const std::string& output, const Image& image);

}  // namespace hopsum::cli
