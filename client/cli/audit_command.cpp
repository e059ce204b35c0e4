#include <algorithm>
#include <filesystem>

#include "cli/commands.h"
#include "cli/report.h"
#include "common/progress.h"
#include "dataset/file_queue.h"
#include "hopsum/hopmac.h"
#include "support/output_file.h"

namespace hopsum::cli {
namespace {

namespace fs = std::filesystem;
using Kind = WalkEntry::Kind;

// The algorithm's id, and then the digest.
std::string identity_of(const Algorithm& algorithm, ByteView digest) {
  return static_cast<char>(algorithm.id) + std::string(chars_of(digest));
}

// `place` turns a listed name into the inventory's. Throws if any line is malformed.
std::vector<InventoryEntry> load_inventory(const Options& options, Console& console, const std::string& list,
                                           const std::function<const Algorithm&(const ManifestLine&)>& algorithm_of,
                                           const std::function<std::string(fs::path)>& place) {
  std::vector<InventoryEntry> entries;
  const auto add = [&](const ManifestLine& line) {
    InventoryEntry entry{place(fs::path(line.name).lexically_normal()), identity_of(algorithm_of(line), line.digest)};
    if (options.filter.admits_with_its_folders(entry.name)) entries.push_back(std::move(entry));
  };
  read_manifest(list, options.zero, add, [&](const std::string& why) { console.fail(why); });
  if (console.has_failed()) throw Error(ErrorKind::kIo, list + ": nothing was compared, since it has malformed lines");
  if (entries.empty()) throw Error(ErrorKind::kIo, list + ": no file was verified: it lists none");
  with_error_prefix(list, [&] { sort_inventory(entries); });
  return entries;
}

}  // namespace

void audit_folder(const Options& options, Console& console) {
  const std::string &folder = *options.audit, &list = options.inputs[0];
  CheckPolicy policy = check_policy(options, options.function());
  if (!is_folder(folder)) throw Error(ErrorKind::kIo, folder + ": it is not a folder that can be read");

  std::map<std::pair<char, size_t>, std::shared_ptr<const HashFunction>>
      functions;  // by an identity's first byte and its size
  const auto algorithm_of = [&](const ManifestLine& line) -> const Algorithm& {
    const std::shared_ptr<const HashFunction> function = policy.function_for(line.tag, line.digest.size());
    return functions.try_emplace({function->parameters().algorithm.id, line.digest.size() + 1}, function)
        .first->second->parameters()
        .algorithm;
  };
  const auto place = [&, real = fs::canonical(folder), given = fs::absolute(folder).lexically_normal()](fs::path name) {
    if (name.is_absolute())
      name = name.lexically_relative(*name.lexically_relative(real).begin() == ".." ? given : real);
    if (*name.begin() == "..") throw Error(ErrorKind::kInvalidArgument, "its name is not under " + folder);
    return name.string();
  };
  const std::vector<InventoryEntry> listed = load_inventory(options, console, list, algorithm_of, place);

  Engine& engine = Session::open(options, console);
  std::vector<InventoryEntry> found;
  {
    const Progress progress(console, engine.runtime().progress,
                            [&](const std::atomic<bool>& stop) { return measure({folder}, options.filter, stop); });
    FileQueue queue(engine, {options.caching()});
    const std::optional<FileId> list_id = FileId::of(list);
    walk(folder, {options.filter}, engine, [&](const WalkEntry& entry) {
      if (entry.kind == Kind::kUnreadable) print_failure(options, console, entry.path, entry.why);
      if (entry.kind == Kind::kLink || entry.kind == Kind::kSpecial) note_skipped(console, entry.path, entry.why);
      if (entry.kind != Kind::kFile) return;
      const auto match = std::ranges::lower_bound(listed, entry.relative, {}, &InventoryEntry::name);
      const bool is_listed = match != listed.end() && match->name == entry.relative;
      if (!is_listed && FileId::of(entry.path) == list_id) return;
      const InventoryEntry* like = is_listed ? &*match : listed.data();
      const std::shared_ptr<const HashFunction>& function = functions.at({like->identity[0], like->identity.size()});
      queue.add({entry.path, true, function,
                 [&, like, name = std::string(entry.relative), &parameters = function->parameters()](
                     const std::string& path, FileOutcome& outcome) {
                   if (outcome.error) print_failure(options, console, path, outcome.error->what());
                   std::string identity =
                       outcome.error ? "" : identity_of(parameters.algorithm, outcome.output.first(parameters.length));
                   // A tag that differs is dropped here, so that the time of later comparisons says nothing of it.
                   if (options.key_file && name == like->name && !outcome.error &&
                       !equal_in_constant_time(bytes_of(identity), bytes_of(like->identity))) {
                     identity = "mismatch";
                   }
                   found.push_back({name, std::move(identity)});
                 }});
    });
    queue.finish();
  }
  print_comparison(options, console, compare_inventories(listed, found));
}

void compare_manifests(const Options& options, Console& console) {
  const Algorithm asked = options.parameters().algorithm;
  const auto load = [&](const std::string& list) {
    const auto algorithm_of = [&](const ManifestLine& line) -> const Algorithm& {
      const Algorithm* algorithm = line.tag.empty() ? &asked : algorithm_of_tag(line.tag);
      check_digest_size(line.digest.size(), options.length.value_or(algorithm->default_length));
      return *algorithm;
    };
    return load_inventory(options, console, list, algorithm_of, [](const fs::path& name) { return name.string(); });
  };
  const std::vector<InventoryEntry> before = load(options.inputs[0]);
  print_comparison(options, console, compare_inventories(before, load(options.inputs[1])));
}

}  // namespace hopsum::cli
