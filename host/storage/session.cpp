#include "hopsum/session.h"

#include <filesystem>

#include "hopsum/job.h"
#include "storage/daemons.h"
#include "storage/progress_scope.h"
#include "storage/read_limit.h"
#include "storage/routing_storage.h"
#include "storage/url_rules.h"

namespace hopsum {
namespace {

// The thread that runs a job spends its time waiting for the engine, so it is one of the engine's.
EngineOptions engine_options_of(const SessionOptions& options) {
  EngineOptions engine = options.daemons ? EngineOptions{.backend = Backend::kCpu} : options.engine;
  engine.caller_works = true;
  return engine;
}

}  // namespace

Session::Session(const SessionOptions& options)
    : Engine(engine_options_of(options)),
      files_(options.files),
      read_limit_(options.rate ? std::make_shared<ReadLimit>(*this, *options.rate) : nullptr) {
  if (options.server_folder && (!options.daemons || !options.server_folder->starts_with('/')))
    throw RequestError("reading on the server needs a daemon, and an absolute folder there");
  if (options.daemons) daemons_ = &options.daemons(*this);
  if (options.daemons && options.rate) daemons_->limit_reading(*options.rate);
  if (options.server_folder) {
    std::unique_ptr<ServerStorage> there =
        daemons_->storage(std::filesystem::path(*options.server_folder).lexically_normal());
    server_storage_ = there.get();
    storage_ = std::move(there);
  } else {
    storage_ = std::make_unique<RoutingStorage>(*this, files_ ? *files_ : FileSystem::of_this_process(),
                                                std::make_shared<UrlModule>(options.urls, *this), read_limit_);
  }
  for (const std::string& location : options.urls.allowed) {
    if (!is_url(location)) throw RequestError("an allowed location starts with s3://, http:// or https://");
    storage_->urls().take(location);
  }
}

Session::~Session() = default;

std::optional<Progress> Session::progress() {
  const std::lock_guard lock(mutex_);
  return reading_ != nullptr ? std::optional(reading_->now()) : std::nullopt;
}

ProgressScope::ProgressScope(Session& session, Measure measure) : session_(session), measure_(std::move(measure)) {
  const std::lock_guard lock(session_.mutex_);
  session_.reading_ = this;
}

ProgressScope::ProgressScope(Session& session, uint64_t total_bytes) : ProgressScope(session, nullptr) {
  total_ = total_bytes;
}

ProgressScope::~ProgressScope() {
  stop_ = true;
  const std::lock_guard lock(session_.mutex_);
  session_.reading_ = nullptr;
}

// What the measuring throws is dropped, since the job itself reports what is wrong.
Progress ProgressScope::now() {
  if (measure_) measuring_ = std::async([this, measure = std::exchange(measure_, {})] { total_ = measure(stop_); });
  const uint64_t total = total_;
  return {session_.done_bytes() - done_before_, total > 0 ? std::optional(total) : std::nullopt,
          std::chrono::steady_clock::now() - start_};
}

}  // namespace hopsum
