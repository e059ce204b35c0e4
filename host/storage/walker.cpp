#include "storage/walker.h"

#include <deque>
#include <set>

#include "engine/io_tasks.h"
#include "hopsum/remedies.h"
#include "storage/folder_reader.h"

namespace hopsum {
namespace {

using Kind = WalkEntry::Kind;

// With the threads that read files, this keeps well within 256 descriptors.
constexpr size_t kMaxListingsAhead = 16;
constexpr int kMaxOpenFolders = 16;

constexpr uint64_t kBytesPerEntry = 256;  // about what its name and its inode take on a disk

// It keeps its own stack, since nothing bounds the depth.
class Walk {
 public:
  Walk(const std::string& top, const WalkOptions& options, Engine& engine, const Visit& visit, const FileSystem& files)
      : engine_(engine),
        visit_(visit),
        reader_(std::make_shared<const FolderReader>(top, options, files)),
        path_(top),
        after_(options.after) {}
  Walk(const Walk&) = delete;
  Walk& operator=(const Walk&) = delete;
  ~Walk() {
    engine_.work_until([&] { return *open_ == 0; });
  }

  void start() { enter(reader_->list(path_, true), false); }

  // Visits the next entry. False if none is left.
  bool advance() {
    if (levels_.empty()) return false;
    Level& level = levels_.back();
    path_.resize(level.path_size);
    if (level.next < level.listing.children.size()) {
      step(level);
      return true;
    }
    visit_({Kind::kFolderEnd, path_, reader_->relative(path_), level.listing.version});
    entered_.erase(level.listing.version.file());
    levels_.pop_back();
    return true;
  }

 private:
  struct Ahead {
    FolderContents listing;
    std::atomic<bool> is_ready = false;
  };

  struct Level {
    FolderContents listing;
    size_t path_size, next = 0, next_ahead = 0;
    std::list<std::shared_ptr<Ahead>> ahead = {};
  };

  static void append(std::string& path, const FolderContents::Child& child) {
    if (!path.ends_with('/')) path += '/';
    path.append(child.name, 0, child.name.find('/'));
  }

  void enter(FolderContents listing, bool is_linked) {
    // Some file systems give many folders one number, so only a link is taken to close a loop.
    if (listing.error.empty() && !entered_.insert(listing.version.file()).second && is_linked)
      listing = {{}, {}, "it is a loop: a link to a folder that it lies in"};
    const std::string_view relative = reader_->relative(path_);
    const std::string prefix = !after_ || relative.empty() ? "" : std::string(relative) + '/';
    if (after_ && after_->starts_with(prefix)) {
      std::erase_if(listing.children, [rest = after_->substr(prefix.size())](const FolderContents::Child& child) {
        return child.name <= rest && !(child.kind == Kind::kFolder && rest.starts_with(child.name));
      });
      // The earlier walk could list it, and what it holds must not pass for gone.
      if (!listing.error.empty() && *after_ != prefix)
        throw Error(ErrorKind::kIo, "the walk cannot go on: " + listing.error);
    } else {
      visit_({Kind::kFolder, path_, relative, listing.version, listing.error, is_linked, "", listing.failure, nullptr,
              "", listing.mount_born_ns});
      if (!listing.error.empty())
        visit_({Kind::kUnreadable, path_, relative, {}, listing.error, false, "", listing.failure});
    }
    levels_.push_back({std::move(listing), path_.size()});
  }

  void step(Level& level) {
    std::vector<FolderContents::Child>& children = level.listing.children;
    // The folder that is needed next is always listed; others only while few are being.
    for (; level.next_ahead < children.size() && level.ahead.size() < kMaxListingsAhead &&
           (level.ahead.empty() || *open_ < kMaxOpenFolders);
         ++level.next_ahead) {
      if (children[level.next_ahead].kind == Kind::kFolder)
        level.ahead.push_back(list_ahead(children[level.next_ahead]));
    }
    FolderContents::Child& child = children[level.next++];
    append(path_, child);
    if (child.kind != Kind::kFolder) {
      visit_({child.kind, path_, reader_->relative(path_), child.version, std::move(child.why), child.is_linked,
              std::move(child.target), child.failure, nullptr, child.leads_outside ? remedy::kLinks : ""});
      return;
    }
    const std::shared_ptr<Ahead> inner = std::move(level.ahead.front());
    level.ahead.pop_front();
    engine_.work_until([&] { return inner->is_ready.load(); });
    enter(std::move(inner->listing), child.is_linked);
  }

  std::shared_ptr<Ahead> list_ahead(const FolderContents::Child& child) {
    auto ahead = std::make_shared<Ahead>();
    std::string path = path_;
    append(path, child);
    ++*open_;
    const auto work = [ahead, lister = reader_, path = std::move(path), is_linked = child.is_linked](bool /*is_cold*/) {
      ahead->listing = lister->list(path, is_linked);
      return ahead->listing.children.size() * kBytesPerEntry;
    };
    listers_->post(work, [ahead, open = open_] {
      ahead->is_ready = true;
      --*open;
    });
    return ahead;
  }

  Engine& engine_;
  const Visit& visit_;
  const std::shared_ptr<const FolderReader> reader_;
  const std::shared_ptr<IoTasks> listers_ = std::make_shared<IoTasks>(engine_);
  const std::shared_ptr<std::atomic<int>> open_ = std::make_shared<std::atomic<int>>(0);
  std::string path_;
  const std::optional<std::string> after_;
  std::deque<Level> levels_;
  std::set<FileId> entered_;
};

}  // namespace

void walk(const std::string& folder, const WalkOptions& options, Engine& engine, const Visit& visit,
          const FileSystem& files) {
  for (const auto advance = start_walk(folder, options, engine, visit, files); advance();) continue;
}

std::function<bool()> start_walk(const std::string& folder, const WalkOptions& options, Engine& engine,
                                 const Visit& visit, const FileSystem& files) {
  const auto started = std::make_shared<Walk>(folder, options, engine, visit, files);
  started->start();
  return [started] { return started->advance(); };
}

}  // namespace hopsum
