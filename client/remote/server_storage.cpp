#include "remote/server_storage.h"

#include "remote/ordered_batches.h"
#include "remote/remote_image.h"
#include "remote/same_storage.h"
#include "remote/server_file.h"
#include "support/url.h"

namespace hopsum::remote {

std::vector<v1::DescribeFilesResponse::File> describe_files(const Connection& daemon,
                                                            const v1::DescribeFilesRequest& request,
                                                            const Interrupt& check,
                                                            const std::function<void(uint64_t)>& on_progress) {
  RawCall call(daemon, "DescribeFiles");
  call.interrupt_by(check);
  call.write_last(request);
  std::vector<v1::DescribeFilesResponse::File> files;
  for (v1::DescribeFilesResponse response; call.read(response);) {
    std::ranges::move(*response.mutable_files(), std::back_inserter(files));
    if (on_progress) on_progress(response.done_bytes());
  }
  if (std::ssize(files) != request.files_size()) throw bad_response();
  return files;
}

FileOutcome outcome_of(const v1::Entry& entry, const Parameters& parameters) {
  if (entry.has_failure()) return {error_of(entry.failure()), {}, {}};
  return {{}, digest_of(entry.result(), parameters), wire::version_of(entry.version())};
}

// A leading ".." is resolved here, since the daemon refuses a path that passes through a folder outside its roots.
// That is safe because `folder_` has no links in it.
std::string DaemonStorage::absolute(const std::string& path) const {
  if (path.starts_with('/') || path.empty() || is_url(path)) return path;
  std::string folder = with_slash(folder_);
  std::string_view rest = path;
  for (std::string_view first; (first = rest.substr(0, rest.find('/'))) == "." || first == "..";) {
    if (first == ".." && folder != "/") folder.resize(folder.rfind('/', folder.size() - 2) + 1);
    rest.remove_prefix(std::min(rest.find_first_not_of('/', first.size()), rest.size()));
  }
  return folder.append(rest);
}

Opened DaemonStorage::open(const std::string& path, NameOrigin /*origin*/, Caching /*caching*/) {
  check_same_storage(fleet_, {absolute(path)});
  return open_server_file(fleet_, absolute(path));
}

bool DaemonStorage::watch_writes(const std::string& path) {
  const Version version = describe(path, true).version;
  return version != version.untrusted();
}

PathStatus DaemonStorage::describe(const std::string& path, bool watches_writes) {
  v1::DescribeFilesRequest request;
  request.set_watch_writes(watches_writes);
  request.add_files()->set_path(absolute(path));
  const v1::DescribeFilesResponse::File file =
      Retry(fleet_).run([&](const Connection& daemon) { return describe_files(daemon, request, {})[0]; });
  if (file.entry().has_failure()) throw error_of(file.entry().failure());
  return {wire::version_of(file.entry().version()), file.details().mode(), file.entry().linked(),
          file.details().real_path()};
}

std::vector<DiskUse> DaemonStorage::disk_use(const std::vector<std::string>& paths) {
  std::vector<DiskUse> found;
  OrderedBatches<std::vector<v1::DescribeFilesResponse::File>> batches(fleet_);
  for (size_t next = 0; next < paths.size() || !batches.is_empty();) {
    if (next == paths.size() || batches.is_full()) {
      for (const v1::DescribeFilesResponse::File& file : batches.take())
        found.push_back(file.has_footprint() ? DiskUse{static_cast<uint64_t>(file.footprint().own_bytes()),
                                                       file.footprint().may_be_view()}
                                             : DiskUse());
      continue;
    }
    v1::DescribeFilesRequest request;
    request.set_footprints(true);
    for (size_t size = 0; next < paths.size() && size < kBatchNameBytes;
         size += paths[next++].size() + folder_.size() + 128)
      request.add_files()->set_path(absolute(paths[next]));
    batches.start({}, [request = std::move(request)](const Connection& daemon, const Interrupt& check) {
      return describe_files(daemon, request, check);
    });
  }
  return found;
}

std::shared_ptr<Image> DaemonStorage::open_image(const std::string& path, Caching caching, const ImageView& view) {
  check_same_storage(fleet_, {absolute(path)});
  ImageView there = view;
  for (std::string& allowed : there.allowed_backing) allowed = absolute(allowed);
  return std::make_shared<RemoteImage>(fleet_, engine(), absolute(path), caching, there);
}

v1::Folder DaemonStorage::folder_of(const std::string& folder, const WalkOptions& options) const {
  v1::Folder message;
  message.set_path(absolute(folder));
  message.mutable_includes()->Add(options.filter.includes.begin(), options.filter.includes.end());
  message.mutable_excludes()->Add(options.filter.excludes.begin(), options.filter.excludes.end());
  message.set_links(wire::to_wire(options.links));
  return message;
}

HashOutput DaemonStorage::hash_tree(const std::string& folder, const WalkOptions& options,
                                    const Parameters& parameters) {
  check_same_storage(fleet_, {absolute(folder)});
  v1::HashTreeRequest request;
  *request.mutable_folder() = folder_of(folder, options);
  *request.mutable_function() = function_of(parameters);
  return Retry(fleet_).run([&](const Connection& daemon) {
    RawCall call(daemon, "HashTree");
    call.write(request);
    v1::HashTreeResponse response;
    call.finish_with(response);
    return digest_of(response.result(), parameters);
  });
}

}  // namespace hopsum::remote
