#pragma once

#include "dedup/grouping/grouping.h"
#include "dedup/scan_context.h"

namespace hopsum::dedup {

struct ScannedFile;
struct CutOptions;
class PieceSink;

// Throws RequestError unless this function's digests can stand for what was hashed.
Parameters identifying_function(const FunctionChoice& choice);

// What every job here works with.
class Context : public ScanContext {
 public:
  Context(Session& where, Listener& events, Parameters function, const GpuGrouping* gpu = nullptr);

  // These run on the session's daemons, if that is where the data or the hashing is.
  void cut(std::span<const ScannedFile> files, const CutOptions& options, PieceSink& sink);
  Groups group(ByteView digests) { return group_by(digests, parameters.length); }
  Groups group_by(ByteView keys, size_t key_size);

  Session& session;
  const Parameters parameters;

 private:
  const GpuGrouping* gpu_;
};

}  // namespace hopsum::dedup
