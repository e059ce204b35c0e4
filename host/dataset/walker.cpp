#include "dataset/walker.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>

#include <algorithm>
#include <deque>

#include "engine/io_tasks.h"

namespace hopsum {
namespace {

using Kind = WalkEntry::Kind;

// With the threads that read files, this keeps well within 256 descriptors.
constexpr size_t kMaxListingsAhead = 16;
constexpr int kMaxOpenFolders = 16;

constexpr uint64_t kBytesPerEntry = 256;  // about what its name and its inode take on a disk

struct Listing {
  struct Child {
    std::string name;  // a folder's ends in a slash, so that sorting names sorts whole paths
    unsigned char type;
    int error = 0;
    FileVersion version = {};
  };

  std::vector<Child> children;
  int error = 0;
  std::atomic<bool> ready = false;
};

struct CloseFolder {
  void operator()(DIR* folder) const { closedir(folder); }
};

void list(const std::string& path, bool is_top, bool with_versions, Listing& listing) {
  Descriptor descriptor(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC | (is_top ? 0 : O_NOFOLLOW)));
  const std::unique_ptr<DIR, CloseFolder> folder(descriptor ? fdopendir(descriptor.get()) : nullptr);
  if (folder) descriptor.release();
  while (folder) {
    errno = 0;
    const dirent* entry = readdir(folder.get());
    if (entry == nullptr) break;
    Listing::Child child{entry->d_name, entry->d_type};
    if (child.name == "." || child.name == "..") continue;
    if (child.type == DT_UNKNOWN || (with_versions && (child.type == DT_REG || child.type == DT_DIR))) {
      struct stat status{};
      if (fstatat(dirfd(folder.get()), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0) child.error = errno;
      child.type = IFTODT(status.st_mode);
      child.version = FileVersion::of(status);
    }
    if (child.type == DT_DIR) child.name += '/';
    listing.children.push_back(std::move(child));
  }
  listing.error = errno;
  std::ranges::sort(listing.children, {}, &Listing::Child::name);
}

const char* describe(unsigned char type) {
  return type == DT_LNK ? "a symbolic link" : type == DT_FIFO ? "a FIFO" : type == DT_SOCK ? "a socket" : "a device";
}

bool any_matches(const std::vector<std::string>& patterns, const std::string& relative, bool is_folder) {
  return std::ranges::any_of(patterns, [&](std::string pattern) {
    if (pattern.ends_with('/')) {
      if (!is_folder) return false;
      pattern.pop_back();
    }
    if (pattern.find('/') == std::string::npos)
      return fnmatch(pattern.c_str(), &relative[relative.rfind('/') + 1], 0) == 0;
    const size_t start = pattern.starts_with("./") ? 2 : pattern.starts_with('/') ? 1 : 0;
    return fnmatch(&pattern[start], relative.c_str(), FNM_PATHNAME) == 0;
  });
}

bool any_matches_a_folder_of(const std::vector<std::string>& patterns, const std::string& relative) {
  for (size_t slash = relative.find('/'); !patterns.empty() && slash != std::string::npos;
       slash = relative.find('/', slash + 1)) {
    if (any_matches(patterns, relative.substr(0, slash), true)) return true;
  }
  return false;
}

class Walk {
 public:
  Walk(const std::string& top, const WalkOptions& options, Engine& engine,
       const std::function<void(const WalkEntry&)>& visit)
      : options_(options), engine_(engine), visit_(visit), prefix_size_(top.size() + (top.ends_with('/') ? 0 : 1)) {}

  // PATH_MAX bounds the depth.
  void enter(const std::string& path, const FileVersion& version, const Listing& listing) {
    visit_({Kind::kFolder, path, relative(path), version});
    if (listing.error != 0) visit_({Kind::kUnreadable, path, relative(path), {}, system_error(listing.error).what()});
    const std::string prefix = path.ends_with('/') ? path : path + '/';
    const auto path_of = [&](const Listing::Child& child) {
      return prefix + child.name.substr(0, child.name.find('/'));
    };

    std::deque<std::shared_ptr<Listing>> ahead;
    auto next_ahead = listing.children.begin();
    for (const Listing::Child& child : listing.children) {
      // The folder that is needed next is always listed; others only while few are being.
      for (; next_ahead != listing.children.end() && ahead.size() < kMaxListingsAhead &&
             (ahead.empty() || *open_ < kMaxOpenFolders);
           ++next_ahead) {
        if (next_ahead->type == DT_DIR && admits(path_of(*next_ahead), true))
          ahead.push_back(list_ahead(path_of(*next_ahead)));
      }
      const std::string child_path = path_of(child);
      if (!admits(child_path, child.type == DT_DIR)) {
        visit_({Kind::kFiltered, child_path, relative(child_path)});
      } else if (child.error != 0) {
        visit_({Kind::kUnreadable, child_path, relative(child_path), {}, system_error(child.error).what()});
      } else if (child.type == DT_DIR) {
        const std::shared_ptr<Listing> inner = std::move(ahead.front());
        ahead.pop_front();
        engine_.runtime().workers.work_until([&] { return inner->ready.load(); });
        enter(child_path, child.version, *inner);
      } else if (child.type == DT_REG) {
        visit_({Kind::kFile, child_path, relative(child_path), child.version});
      } else {
        visit_({child.type == DT_LNK ? Kind::kLink : Kind::kSpecial,
                child_path,
                relative(child_path),
                {},
                describe(child.type)});
      }
    }
    visit_({Kind::kFolderEnd, path, relative(path), version});
  }

 private:
  std::string_view relative(std::string_view path) const { return path.substr(std::min(prefix_size_, path.size())); }

  bool admits(const std::string& path, bool is_folder) const {
    const Filter& filter = options_.filter;
    return (filter.includes.empty() && filter.excludes.empty()) ||
           filter.admits(std::string(relative(path)), is_folder);
  }

  std::shared_ptr<Listing> list_ahead(std::string path) {
    auto listing = std::make_shared<Listing>();
    ++*open_;
    const auto work = [listing, path = std::move(path), with_versions = options_.with_versions](bool /*is_cold*/) {
      list(path, false, with_versions, *listing);
      return listing->children.size() * kBytesPerEntry;
    };
    listers_->post(work, [listing, open = open_] {
      --*open;
      listing->ready = true;
    });
    return listing;
  }

  const WalkOptions& options_;
  Engine& engine_;
  const std::function<void(const WalkEntry&)>& visit_;
  size_t prefix_size_;
  const std::shared_ptr<IoTasks> listers_ = std::make_shared<IoTasks>(engine_.runtime());
  std::shared_ptr<std::atomic<int>> open_ = std::make_shared<std::atomic<int>>(0);
};

}  // namespace

bool Filter::admits(const std::string& relative, bool is_folder) const {
  return !any_matches(excludes, relative, is_folder) &&
         (is_folder || includes.empty() || any_matches(includes, relative, false) ||
          any_matches_a_folder_of(includes, relative));
}

bool Filter::admits_with_its_folders(const std::string& relative) const {
  return !any_matches_a_folder_of(excludes, relative) && admits(relative, false);
}

void walk(const std::string& folder, const WalkOptions& options, Engine& engine,
          const std::function<void(const WalkEntry&)>& visit) {
  Listing listing;
  list(folder, true, options.with_versions, listing);
  struct stat status{};
  if (stat(folder.c_str(), &status) != 0) listing.error = errno;
  Walk(folder, options, engine, visit).enter(folder, FileVersion::of(status), listing);
}

bool is_folder(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

uint64_t measure(const std::vector<std::string>& paths, const Filter& filter, const std::atomic<bool>& stop) {
  Engine alone({.backend = Backend::kCpu, .threads = 1, .caller_works = true});
  uint64_t total = 0;
  for (const std::string& path : paths) {
    struct stat status{};
    if ((path == "-" ? fstat(STDIN_FILENO, &status) : stat(path.c_str(), &status)) != 0) continue;
    if (S_ISREG(status.st_mode)) total += status.st_size;
    if (S_ISBLK(status.st_mode))
      total += std::max<off_t>(0, lseek(Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC)).get(), 0, SEEK_END));
    if (!S_ISDIR(status.st_mode)) continue;
    walk(path, {filter, true}, alone, [&](const WalkEntry& entry) {
      if (stop) std::rethrow_exception(cancellation());
      if (entry.kind == Kind::kFile) total += entry.version.size;
    });
  }
  return total;
}

}  // namespace hopsum
