// Writes, checks and audits lists of a checkpoint's tensors.
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "hopsum/hopmac.h"
#include "manifest/checkpoint.h"
#include "manifest/tensor_list.h"
#include "manifest/writer.h"
#include "storage/function_policy.h"
#include "storage/progress_scope.h"
#include "storage/read_limit.h"
#include "storage/url_rules.h"
#include "url_checkpoint.h"

namespace hopsum {
namespace {

// All of a checkpoint's digests are held at once.
constexpr uint64_t kMaxTensorDigestSize = 1024;

struct TensorDigest {
  Bytes digest;
  uint64_t size;
};

// By their listed names, so that the order does not depend on the sharding.
using TensorDigests = std::map<std::string, TensorDigest>;

void check_can_read_tensors(Session& session, const FunctionChoice& function) {
  if (function.algorithm == kKoala) throw RequestError("tensors are not hashed with Koala");
  if (session.server_storage() != nullptr)
    throw RequestError("a checkpoint's header cannot be read on the server, since a daemon returns no file's bytes");
}

TensorDigests hash_checkpoint(Session& session, const std::string& path, const HashFunction& function, Caching caching,
                              Tally& tally, ManifestWriter* writer = nullptr) {
  const uint64_t length = function.parameters().length, inner_length = function.unkeyed()->length;
  if (length > kMaxTensorDigestSize)
    throw Error(ErrorKind::kLimit, fmt::format("a tensor's digest has at most {} bytes", kMaxTensorDigestSize));
  TensorDigests tensors;
  const auto hash_shard = [&](const Shard& shard) {
    if (writer != nullptr) writer->check_is_not(shard.path);
    // Storage has put the limit on a URL already.
    const MessageRun run{limited(shard.tensors.bytes, is_url(path) ? nullptr : session.read_limit()),
                         shard.tensors.lengths};
    const Bytes all = session.hash_runs({run}, *function.unkeyed()).digest;
    for (size_t index = 0; index < shard.names.size(); ++index) {
      const uint64_t size = shard.tensors.lengths[index];
      const ByteView inner = ByteView(all).subspan(index * inner_length, inner_length);
      tally.count_file(size);
      tensors[listed_tensor_name(shard.names[index])] = {
          function.apply_key(HashOutput::of(copy_of(inner), size, {})).first(length), size};
    }
  };
  const std::string note = is_url(path)
                               ? for_each_shard(path, hash_shard, caching, UrlCheckpoint(session.storage(), path))
                               : for_each_shard(path, hash_shard, caching);
  if (!note.empty()) tally.note(note);
  return tensors;
}

// The lines of the checkpoint at `path`. If the list does not name it, it is taken for a copy of all that is listed.
ListedCheckpoint lines_to_audit(const std::string& path, const std::string& list,
                                std::vector<ListedCheckpoint> checkpoints, Tally& tally) {
  namespace fs = std::filesystem;
  const auto is_another = [&](const ListedCheckpoint& listed) {
    std::error_code absent;
    if (is_url(path)) return with_slash(listed.path) != with_slash(path);
    return !fs::equivalent(listed.path, path, absent) &&
           !fs::equivalent(fs::path(list).parent_path() / listed.path, path, absent);
  };
  if (!std::ranges::all_of(checkpoints, is_another) && std::erase_if(checkpoints, is_another) > 0)
    tally.note(list + ": only " + path + " is audited, and not the other checkpoints that it lists");
  return join_listed(list, checkpoints, path);
}

void check_listed_tensors(const ListedCheckpoint& listed, const TensorDigests& found, Tally& tally) {
  for (const auto& [name, digest] : listed.tensors) {
    const std::string whole_name = listed.path + "#" + name;
    if (const auto tensor = found.find(name); tensor == found.end()) {
      tally.add({Status::kMissing, whole_name, "", Error(ErrorKind::kNotFound, "there is no such tensor")});
    } else {
      const bool is_unchanged = equal_in_constant_time(tensor->second.digest, digest);
      tally.add({is_unchanged ? Status::kUnchanged : Status::kChanged, whole_name});
    }
  }
  if (found.size() > listed.tensors.size()) {
    tally.note(
        fmt::format("{}: the list has only {} of its {} tensors", listed.path, listed.tensors.size(), found.size()),
        remedy::kAudit);
  }
}

void audit_all_tensors(const ListedCheckpoint& listed, const TensorDigests& found, Tally& tally) {
  std::vector<InventoryEntry> before, after;
  for (const auto& [name, digest] : listed.tensors) before.push_back({name, std::string(chars_of(digest))});
  for (const auto& [name, tensor] : found)
    after.push_back({name, std::string(chars_of(tensor.digest)), tensor.size == 0});
  sort_inventory(before);
  sort_inventory(after);
  tally.add(compare_inventories(before, after));
}

}  // namespace

Totals hash_tensors(Session& session, const TensorRequest& asked, ManifestListener& listener) {
  TensorRequest request = asked;
  session.storage().urls().take_all(request.checkpoints);
  check_can_read_tensors(session, request.function);
  Tally tally(listener);
  const std::shared_ptr<const HashFunction> function = function_of(request.function, session);
  ManifestWriter writer(request.manifest, request.format, *function, tally);
  for (const std::string& path : request.checkpoints) writer.check_is_not(path);
  writer.check_is_no_data_in(request.checkpoints);
  const ProgressScope progress(session, 0);
  for (const std::string& path : request.checkpoints) {
    tally.attempt([&] {
      for (const auto& [name, tensor] : hash_checkpoint(session, path, *function, request.caching, tally, &writer))
        writer.add(fmt::format("{}#{}", path, name), HashOutput::of(tensor.digest, tensor.size, {}));
    });
    writer.flush();
  }
  writer.commit_if_whole();
  return tally.totals;
}

Totals check_tensors(Session& session, const CheckTensorsRequest& asked, ManifestListener& listener) {
  UrlRules& urls = session.storage().urls();
  CheckTensorsRequest request = asked;
  urls.take_all(request.manifests);
  if (request.audited) request.audited = urls.take(*request.audited);
  check_can_read_tensors(session, request.function);
  if (request.manifests.empty()) throw RequestError("there is no manifest to check");
  Tally tally(listener);
  CheckPolicy policy(request.function, session);
  const ProgressScope progress(session, 0);
  for (const std::string& list : request.manifests) {
    std::vector<ListedCheckpoint> checkpoints;
    tally.attempt([&] {
      const auto on_malformed = [&](const Error& error) { tally.add({Status::kMalformed, list, "", error}); };
      std::vector<ListedCheckpoint> all =
          read_tensor_list(list, request.zero_terminated, policy, on_malformed, session.storage());
      if (request.audited) all = {lines_to_audit(*request.audited, list, std::move(all), tally)};
      checkpoints = std::move(all);
    });
    for (ListedCheckpoint& listed : checkpoints) {
      tally.attempt([&] {
        if (!request.audited)
          listed.path =
              with_error_prefix(without_secrets(listed.path), [&] { return urls.resolve(list, listed.path); });
        const TensorDigests found = hash_checkpoint(session, listed.path, *listed.function, request.caching, tally);
        (request.audited ? audit_all_tensors : check_listed_tensors)(listed, found, tally);
      });
    }
  }
  return tally.totals;
}

}  // namespace hopsum
