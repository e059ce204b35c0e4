// Tells storage that daemons share from separate copies of it.
#include <fcntl.h>
#include <sys/sysmacros.h>

#include <fstream>

#include "calls/threaded_call.h"
#include "storage/disk_use.h"
#include "storage/walker.h"

namespace hopsum::server {
namespace {

constexpr uint64_t kMaxComparedPaths = 16, kFilesPerFolder = 4, kMaxMarks = kMaxComparedPaths * (2 + kFilesPerFolder);

std::string first_word_in(const std::string& path) {
  std::string word;
  std::ifstream(path) >> word;
  return word;
}

// A read-only disk may be attached to many machines, and so may what a network, FUSE or overlay mount shows.
bool is_this_machines_alone(const Descriptor& file, dev_t device) {
  const std::string number = std::to_string(major(device)) + ":" + std::to_string(minor(device));
  return !is_on_a_view(file.get()) && first_word_in("/sys/dev/block/" + number + "/ro") != "1";
}

struct Sighting {
  v1::StorageMark mark;
  bool is_folder = false;
};

Sighting look_at(const std::string& path, const Roots& roots) {
  static const std::string kMachine = first_word_in("/proc/sys/kernel/random/boot_id");
  Sighting seen;
  seen.mark.set_path(path);
  try {
    const Descriptor file = roots.open(path, O_PATH);
    struct stat status{};
    check_system(fstat(file.get(), &status));
    seen.is_folder = S_ISDIR(status.st_mode);
    wire::put(Version::of(status), *seen.mark.mutable_version());
    if (is_this_machines_alone(file, status.st_dev)) seen.mark.set_machine(kMachine);
  } catch (const Error& error) {
    seen.mark.set_missing(error.kind() == ErrorKind::kNotFound);
  }
  return seen;
}

// Nothing if the marks cannot tell.
std::optional<bool> is_same_file(const Sighting& here, const v1::StorageMark& there) {
  if (!here.mark.has_version() || !there.has_version()) {
    const bool only_one_has_it = here.mark.has_version() ? there.missing() : here.mark.missing() && there.has_version();
    return only_one_has_it ? std::optional(false) : std::nullopt;
  }
  const v1::FileVersion &ours = here.mark.version(), &theirs = there.version();
  if (!here.mark.machine().empty() && !there.machine().empty())
    return here.mark.machine() == there.machine() && ours.device() == theirs.device() && ours.inode() == theirs.inode();
  // Two mounts of one store may number its files differently, but a copy cannot be given the original's change time.
  if (ours.size_bytes() == theirs.size_bytes() && ours.modified_nanos() == theirs.modified_nanos() &&
      ours.changed_nanos() == theirs.changed_nanos())
    return true;
  // A folder's times change while it is in use, and an object store's mounts make them up.
  return here.is_folder ? std::nullopt : std::optional(false);
}

class CompareStorageCall : public ThreadedCall {
 public:
  using ThreadedCall::ThreadedCall;

 private:
  void serve() override {
    v1::CompareStorageRequest request;
    receive_only(request, RepeatedLimit{{v1::CompareStorageRequest::kMarksFieldNumber}, kMaxMarks, "marks"});
    check_limit(request.paths_size(), kMaxComparedPaths, "paths to compare");
    for (const std::string& path : request.paths()) {
      add_mark(std::string(folder_above(path)));
      if (add_mark(path).is_folder) add_marks_under(path);
    }
    response_.set_differing_path(find_difference(request));
    send(response_);
  }

  Sighting add_mark(const std::string& path) {
    Sighting seen = look_at(path, context_.roots);
    *response_.add_marks() = seen.mark;
    return seen;
  }

  void add_marks_under(const std::string& folder) {
    struct HasEnough {};
    uint64_t count = 0;
    const auto visit = [&](const WalkEntry& entry) {
      check_running();
      if (entry.kind != WalkEntry::Kind::kFile) return;
      add_mark(entry.path);
      if (++count == kFilesPerFolder) throw HasEnough();
    };
    try {
      walk(folder, {{}, false, Links::kNone}, context_.engine, visit, *context_.roots.for_walk_of(folder));
    } catch (const HasEnough&) {
      return;
    }
  }

  // A file may have been edited since it was marked, so files count only if none of them is the same.
  std::string find_difference(const v1::CompareStorageRequest& request) const {
    std::string differing_file;
    bool has_shared_file = false;
    for (const v1::StorageMark& there : request.marks()) {
      const Sighting here = look_at(there.path(), context_.roots);
      const std::optional<bool> is_same = is_same_file(here, there);
      if (is_same == false && here.is_folder) return there.path();
      if (is_same == false) differing_file = there.path();
      if (is_same == true && !here.is_folder) has_shared_file = true;
    }
    return has_shared_file ? "" : differing_file;
  }

  v1::CompareStorageResponse response_;
};

}  // namespace

std::shared_ptr<Call> make_storage_call(Context& context, Port& port) {
  return std::make_shared<CompareStorageCall>(context, port);
}

}  // namespace hopsum::server
