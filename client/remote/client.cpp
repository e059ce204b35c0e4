#include "hopsum/client.h"

#include <algorithm>

#include "dedup/grouping/grouping.h"
#include "image/image.h"
#include "storage/daemons.h"

namespace hopsum {
namespace {

std::unique_ptr<ServerStorage> storage_for(Daemons& daemons, const std::string& path, const Parameters& parameters) {
  if (!path.starts_with('/')) throw Error(ErrorKind::kInvalidArgument, "a path must be absolute");
  daemons.check(parameters);
  return daemons.storage("/");
}

ServerEntry::Kind public_kind(WalkEntry::Kind kind) {
  using Kind = WalkEntry::Kind;
  constexpr std::array kInOrder{Kind::kFile,    Kind::kFolder,   Kind::kLink,
                                Kind::kSpecial, Kind::kFiltered, Kind::kUnreadable};
  return static_cast<ServerEntry::Kind>(std::ranges::find(kInOrder, kind) - kInOrder.begin());
}

}  // namespace

Client::Client(const ClientOptions& options)
    : Engine({.backend = Backend::kCpu}), daemons_(*hopsum_connect(options, *this)) {}

Result Client::hash_server_file(const std::string& path, const Parameters& parameters) {
  return with_error_prefix(path, [&] {
    Result result;
    const std::unique_ptr<ServerStorage> storage = storage_for(daemons_, path, parameters);
    const std::unique_ptr<FileQueue> queue = storage->queue({});
    queue->add({path, NameOrigin::kGiven, std::make_shared<const HashFunction>(parameters),
                [&](const std::string& /*path*/, FileOutcome& outcome) {
                  result = outcome.error ? throw Error(*outcome.error) : outcome.output.result(parameters.length);
                }});
    queue->finish();
    return result;
  });
}

Result Client::map_server_file(const std::string& path, std::shared_ptr<Consumer> leaves,
                               const Parameters& parameters) {
  return with_error_prefix(path, [&] {
    const std::shared_ptr<Image> image = storage_for(daemons_, path, parameters)->open_image(path, Caching::kAuto, {});
    return image->hash(parameters, nullptr, std::move(leaves)).digest.result(parameters.length);
  });
}

void Client::walk_server_folder(const ServerFolder& folder, const std::function<void(const ServerEntry&)>& visit,
                                const std::optional<Parameters>& parameters, const std::optional<std::string>& after) {
  const std::unique_ptr<ServerStorage> storage = storage_for(daemons_, folder.path, parameters.value_or(Parameters()));
  const auto function = parameters ? std::make_shared<const HashFunction>(*parameters) : nullptr;
  WalkOptions options{
      {folder.includes, folder.excludes}, !function, folder.links.value_or(Links::kFilesOutside), after};
  if (function) options.hash_ahead = {function->unkeyed()};
  const std::unique_ptr<FileQueue> queue = storage->queue({});
  bool follows_failed_folder = false;  // the walk then repeats the error that the folder's own entry has
  storage->walk(folder.path, options, [&](const WalkEntry& found) {
    const bool is_folder = found.kind == WalkEntry::Kind::kFolder, is_file = found.kind == WalkEntry::Kind::kFile;
    if (std::exchange(follows_failed_folder, is_folder && !found.why.empty()) ||
        found.kind == WalkEntry::Kind::kFolderEnd)
      return;
    ServerEntry entry{public_kind(found.kind),
                      std::string(found.relative) + (is_folder && !found.relative.empty() ? "/" : ""),
                      {{}, is_file ? found.version.size() : 0, {}},
                      {},
                      found.target};
    if (follows_failed_folder || found.kind == WalkEntry::Kind::kUnreadable) entry.error = found.error();
    if (!is_file || !function) return queue->then([&visit, entry] { visit(entry); });
    queue->add(FileRequest::of(found, function, [&, entry](const std::string& /*path*/, FileOutcome& outcome) mutable {
      entry.error = outcome.error;
      if (!outcome.error) entry.result = outcome.output.result(function->parameters().length);
      visit(entry);
    }));
  });
  queue->finish();
}

Result Client::hash_server_tree(const ServerFolder& folder, const Parameters& parameters) {
  const WalkOptions options{{folder.includes, folder.excludes}, false, folder.links.value_or(Links::kRefuseOutside)};
  return storage_for(daemons_, folder.path, parameters)
      ->hash_tree(folder.path, options, parameters)
      .result(parameters.length);
}

std::vector<std::vector<uint32_t>> Client::find_duplicates(ByteView digests, size_t digest_size) {
  const Groups groups = daemons_.find_duplicates(digests, digest_size);
  std::vector<std::vector<uint32_t>> sets(groups.size());
  for (size_t group = 0; group < groups.size(); ++group) sets[group].assign(groups[group].begin(), groups[group].end());
  return sets;
}

}  // namespace hopsum
