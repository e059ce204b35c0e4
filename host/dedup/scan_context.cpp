#include "dedup/scan_context.h"

namespace hopsum::dedup {

void ScanContext::fail(const std::string& path, const Error& error) {
  if (error.ends_the_job()) throw Error(error);
  is_ok_ = false;
  listener.on_failure(path, error);
}

std::optional<PathStatus> ScanContext::status_or_failure(const std::string& path) {
  storage.engine().check_not_cancelled();
  try {
    PathStatus status = storage.status(path);
    if (S_ISFIFO(status.mode)) refuse("it is a pipe, which is neither a regular file nor a folder; save it to a file");
    if (!S_ISDIR(status.mode) && !S_ISREG(status.mode)) refuse("it is neither a regular file nor a folder");
    return status;
  } catch (const Error& error) {
    fail(path, error);
    return std::nullopt;
  }
}

}  // namespace hopsum::dedup
