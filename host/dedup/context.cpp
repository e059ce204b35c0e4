#include "dedup/context.h"

#include "dedup/cutter.h"
#include "storage/daemons.h"

namespace hopsum::dedup {

Parameters identifying_function(const FunctionChoice& choice) {
  Parameters parameters = choice.parameters();
  if (parameters.algorithm == kKoala)
    throw RequestError("Koala is no collision-resistant hash, so it cannot stand for a file's identity");
  if (parameters.algorithm.has_collisions)
    throw RequestError(std::string(parameters.algorithm.tag) +
                       " cannot stand for a file's identity, since its collisions can be made at will");
  if (parameters.algorithm.construction == Construction::kSeveral)
    throw RequestError("deduplication takes one function");
  if (choice.key || choice.domain || parameters.length != parameters.algorithm.default_length)
    throw RequestError("deduplication takes an algorithm and a customization, but no key, domain byte or length");
  return parameters;
}

Context::Context(Session& where, Listener& events, Parameters function, const GpuGrouping* gpu)
    : ScanContext(where.storage(), events), session(where), parameters(std::move(function)), gpu_(gpu) {
  if (session.daemons() != nullptr) session.daemons()->check(parameters);
}

void Context::cut(std::span<const ScannedFile> files, const CutOptions& options, PieceSink& sink) {
  if (session.server_storage() != nullptr) return session.server_storage()->cutter().cut(files, options, sink);
  LocalCutter(storage).cut(files, options, sink);
}

Groups Context::group_by(ByteView keys, size_t key_size) {
  session.check_not_cancelled();
  try {
    if (session.daemons() != nullptr) return session.daemons()->find_duplicates(keys, key_size);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kLimit) throw;
    listener.on_note(std::string("grouping here, since the daemon is ") + error.what(), {});
  }
  return group_digests(session, keys, key_size, {gpu_ != nullptr ? *gpu_ : GpuGrouping()});
}

}  // namespace hopsum::dedup
