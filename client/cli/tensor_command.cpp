// --tensors: a line for each tensor of a safetensors checkpoint, named CHECKPOINT#TENSOR.
#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/destination.h"
#include "cli/report.h"
#include "dataset/checkpoint.h"
#include "hopsum/hopmac.h"
#include "support/ascii.h"

namespace hopsum::cli {
namespace {

// All of a checkpoint's digests are held at once.
constexpr uint64_t kMaxLength = 1024;

struct TensorDigest {
  Bytes digest;
  uint64_t size;
};

// By their listed names, so that the order does not depend on the sharding.
using TensorDigests = std::map<std::string, TensorDigest>;

// So that the last # of a line ends the checkpoint's path.
std::string listed_name(const std::string& tensor) {
  return replace_all(tensor, {{"%", "%25"}, {"#", "%23"}, {std::string_view("\0", 1), "%00"}});
}

TensorDigests hash_checkpoint(const Options& options, Engine& engine, const std::string& path,
                              const HashFunction& function, Destination* destination = nullptr) {
  const uint64_t length = function.parameters().length, inner_length = function.unkeyed()->length;
  if (length > kMaxLength)
    throw Error(ErrorKind::kLimit, fmt::format("a tensor's digest has at most {} bytes", kMaxLength));
  TensorDigests tensors;
  const auto hash_shard = [&](const Shard& shard) {
    if (destination != nullptr) destination->check_is_not(shard.path);
    const Bytes all = engine.hash_runs({shard.tensors}, *function.unkeyed()).digest;
    for (size_t index = 0; index < shard.names.size(); ++index) {
      const uint64_t size = shard.tensors.lengths[index];
      const ByteView inner = ByteView(all).subspan(index * inner_length, inner_length);
      tensors[listed_name(shard.names[index])] = {
          function.apply_key(HashOutput::of(copy_of(inner), size, {})).first(length), size};
    }
  };
  for_each_shard(path, hash_shard, options.caching());
  return tensors;
}

// The lines of a list that are of one checkpoint and one function.
struct ListedCheckpoint {
  std::string path;
  std::shared_ptr<const HashFunction> function;
  std::vector<std::pair<std::string, Bytes>> tensors = {};
};

std::vector<ListedCheckpoint> read_list(const Options& options, Console& console, const std::string& list) {
  CheckPolicy policy = check_policy(options, options.function());
  std::vector<ListedCheckpoint> checkpoints;
  std::map<std::tuple<std::string, std::string, size_t>, size_t> places;
  const auto add = [&](ManifestLine line) {
    const size_t mark = line.name.rfind('#');
    if (mark == std::string::npos) throw Error(ErrorKind::kInvalidArgument, "its name is not CHECKPOINT#TENSOR");
    const std::shared_ptr<const HashFunction> function = policy.function_for(line.tag, line.digest.size());
    if (!function->unkeyed()) throw Error(ErrorKind::kInvalidArgument, "tensors are not hashed with Koala");
    const std::string path = options.audit.value_or(line.name.substr(0, mark));
    const auto [place, is_new] = places.try_emplace({path, function->tag(), line.digest.size()}, checkpoints.size());
    if (is_new) checkpoints.push_back({path, function});
    checkpoints[place->second].tensors.emplace_back(line.name.substr(mark + 1), std::move(line.digest));
  };
  read_manifest(list, options.zero, add, [&](const std::string& why) { console.fail(why); });
  if (checkpoints.empty()) throw Error(ErrorKind::kInvalidArgument, list + ": no tensor was verified");
  return checkpoints;
}

void check(const Options& options, Console& console, const ListedCheckpoint& listed, const TensorDigests& found) {
  size_t failures = 0;
  for (const auto& [name, digest] : listed.tensors) {
    const auto tensor = found.find(name);
    const bool is_there = tensor != found.end(), ok = is_there && equal_in_constant_time(tensor->second.digest, digest);
    failures += ok ? 0 : 1;
    print_verdict(options, console, listed.path + "#" + name,
                  ok         ? Verdict::kOk
                  : is_there ? Verdict::kMismatch
                             : Verdict::kUnreadable,
                  is_there ? "" : "there is no such tensor");
  }
  if (options.status) return;
  console.flush();
  if (failures > 0)
    console.fail(
        fmt::format("WARNING: {}: {} of {} tensors did NOT match", listed.path, failures, listed.tensors.size()));
  if (found.size() > listed.tensors.size())
    console.note(fmt::format("{}: the list has only {} of its {} tensors; --audit names the others", listed.path,
                             listed.tensors.size(), found.size()));
}

void audit(const Options& options, Console& console, const ListedCheckpoint& listed, const TensorDigests& found) {
  std::vector<InventoryEntry> before, after;
  for (const auto& [name, digest] : listed.tensors) before.push_back({name, std::string(chars_of(digest))});
  for (const auto& [name, tensor] : found)
    after.push_back({name, std::string(chars_of(tensor.digest)), tensor.size == 0});
  sort_inventory(before);
  sort_inventory(after);
  print_comparison(options, console, compare_inventories(before, after), listed.tensors[0].second.size());
}

// One checkpoint that fails does not stop the rest.
void attempt(Console& console, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    console.fail(error.what());
  }
}

}  // namespace

void print_tensors(const Options& options, Console& console) {
  const std::shared_ptr<const HashFunction> function = options.function();
  Session& session = Session::open(options, console);
  Destination destination(options, console, session, function);
  for (const std::string& path : options.inputs) {
    attempt(console, [&] {
      for (const auto& [name, tensor] : hash_checkpoint(options, session, path, *function, &destination))
        print_digest(options, console, *function, fmt::format("{}#{}", path, name),
                     HashOutput::of(tensor.digest, tensor.size, {}));
    });
    destination.flush();
  }
  destination.commit();
}

void check_tensors(const Options& options, Console& console) {
  Session& session = Session::open(options, console);
  for (const std::string& list : options.inputs) {
    std::vector<ListedCheckpoint> checkpoints;
    attempt(console, [&] { checkpoints = read_list(options, console, list); });
    if (options.audit && checkpoints.size() > 1)
      throw Error(ErrorKind::kInvalidArgument, list + ": its lines are of several functions");
    for (const ListedCheckpoint& listed : checkpoints) {
      attempt(console, [&] {
        const TensorDigests found = hash_checkpoint(options, session, listed.path, *listed.function);
        (options.audit ? audit : check)(options, console, listed, found);
      });
    }
  }
}

}  // namespace hopsum::cli
