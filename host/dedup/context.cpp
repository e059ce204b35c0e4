#include "dedup/context.h"

#include "dedup/cutter.h"
#include "storage/daemons.h"

namespace hopsum::dedup {

Parameters identifying_function(const FunctionChoice& choice) {
  Parameters parameters = choice.parameters();
  if (parameters.algorithm == kKoala)
    throw RequestError("Koala is no collision-resistant hash, so it cannot stand for a file's identity");
  if (choice.key || choice.domain || parameters.length != parameters.algorithm.default_length)
    throw RequestError("deduplication takes an algorithm and a customization, but no key, domain byte or length");
  return parameters;
}

Context::Context(Session& where, Listener& events, Parameters function, const GpuGrouping* gpu)
    : session(where), storage(where.storage()), listener(events), parameters(std::move(function)), gpu_(gpu) {
  if (session.daemons() != nullptr) session.daemons()->check(parameters);
}

void Context::cut(std::span<const ScannedFile> files, const CutOptions& options, PieceSink& sink) {
  if (session.server_storage() != nullptr) return session.server_storage()->cutter().cut(files, options, sink);
  LocalCutter(storage).cut(files, options, sink);
}

Groups Context::group(ByteView digests) {
  session.check_not_cancelled();
  try {
    if (session.daemons() != nullptr) return session.daemons()->find_duplicates(digests, parameters.length);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kLimit) throw;
    listener.on_note(std::string("grouping here, since the daemon is ") + error.what(), {});
  }
  return group_digests(session, digests, parameters.length, {gpu_ != nullptr ? *gpu_ : GpuGrouping()});
}

void Context::fail(const std::string& path, const Error& error) {
  if (error.ends_the_job()) throw Error(error);
  is_ok_ = false;
  listener.on_failure(path, error);
}

std::optional<PathStatus> Context::status_or_failure(const std::string& path) {
  session.check_not_cancelled();
  try {
    PathStatus status = storage.status(path);
    if (!S_ISDIR(status.mode) && !S_ISREG(status.mode)) refuse("it is neither a regular file nor a folder");
    return status;
  } catch (const Error& error) {
    fail(path, error);
    return std::nullopt;
  }
}

}  // namespace hopsum::dedup
