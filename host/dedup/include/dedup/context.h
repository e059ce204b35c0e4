#pragma once

#include "dedup/grouping/grouping.h"
#include "hopsum/dedup.h"
#include "storage/storage.h"

namespace hopsum::dedup {

struct ScannedFile;
struct CutOptions;
class PieceSink;

// Throws RequestError unless this function's digests can stand for what was hashed.
Parameters identifying_function(const FunctionChoice& choice);

// What every job here works with.
class Context {
 public:
  Context(Session& where, Listener& events, Parameters function, const GpuGrouping* gpu = nullptr);

  // These run on the session's daemons, if that is where the data or the hashing is.
  void cut(std::span<const ScannedFile> files, const CutOptions& options, PieceSink& sink);
  Groups group(ByteView digests);

  // Reports it, or throws it if the job cannot go on.
  void fail(const std::string& path, const Error& error);
  bool is_ok() const { return is_ok_; }

  // Of a regular file or a folder. Anything else is a failure.
  std::optional<PathStatus> status_or_failure(const std::string& path);

  Session& session;
  Storage& storage;
  Listener& listener;
  const Parameters parameters;

 private:
  const GpuGrouping* gpu_;
  bool is_ok_ = true;
};

}  // namespace hopsum::dedup
