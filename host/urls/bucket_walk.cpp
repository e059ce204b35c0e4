// Makes a walk of folders and files out of a bucket's flat listing.
#include <future>

#include "urls/listing.h"
#include "urls/object.h"

namespace hopsum::urls {
namespace {

using Kind = WalkEntry::Kind;

// The last character of Unicode.
constexpr const char* kAfterAllNames = "\xF4\x8F\xBF\xBF";

class BucketWalk {
 public:
  BucketWalk(Client& client, const std::string& folder, const WalkOptions& options, const Visit& visit)
      : client_(client), top_(folder), options_(options), visit_(visit) {}
  BucketWalk(const BucketWalk&) = delete;
  BucketWalk& operator=(const BucketWalk&) = delete;
  ~BucketWalk() { is_unwanted_ = true; }

  void run() {
    if (options_.after) {
      open_ = folders_of(*options_.after);
      if (!options_.after->empty()) last_key_ = prefix_ + *options_.after;
    }
    ask_for({.folder = folder_, .start_after = last_key_});
    for (bool has_entered = options_.after.has_value(); next_page_.valid(); has_entered = true) {
      std::optional<Error> failure;
      const std::vector<ListedObject> objects = take_page(failure);
      if (!has_entered) {
        visit_({Kind::kFolder, top_, "", version_of_folder(""), failure ? failure->what() : "", false, "",
                failure ? failure->kind() : ErrorKind::kIo});
      }
      if (failure) {
        move_to("");
        visit_({Kind::kUnreadable, top_, "", {}, failure->what(), false, "", failure->kind()});
      }
      for (const ListedObject& object : objects) take(object);
    }
    move_to("");
    visit_({Kind::kFolderEnd, top_, "", version_of_folder("")});
  }

 private:
  // The next page is fetched while the files of this one are read.
  void ask_for(ListingRequest request) {
    request.stop = &is_unwanted_;
    next_page_ = std::async(std::launch::async, [this, request] { return list_page(client_, request); });
  }

  std::vector<ListedObject> take_page(std::optional<Error>& failure) {
    try {
      if (options_.hash_ahead && options_.hash_ahead->before_waiting &&
          next_page_.wait_for(Waiting::kStep) != std::future_status::ready)
        options_.hash_ahead->before_waiting();
      ListingPage page = next_page_.get();
      for (const ListedObject& object : page.objects) {
        if (object.key <= last_key_) throw bad_reply("it lists keys twice or out of order");
        last_key_ = object.key;
      }
      if (page.next_token.empty()) return std::move(page.objects);
      // The rest of an excluded folder is not listed.
      const std::string excluded = page.objects.empty() ? "" : excluded_folder_of(last_key_.substr(prefix_.size()));
      excluded.empty()
          ? ask_for({.folder = folder_, .token = page.next_token})
          : ask_for({.folder = folder_, .start_after = std::max(last_key_, prefix_ + excluded + kAfterAllNames)});
      return std::move(page.objects);
    } catch (const Error& error) {
      if (error.ends_the_job()) throw;
      failure = error;
      return {};
    }
  }

  // The folder that it lies in, with its slash. From an empty name, "." or ".." on, the rest of a key is one file's
  // name.
  static std::string folders_of(std::string_view relative) {
    size_t size = 0;
    for (size_t slash = 0; (slash = relative.find('/', size)) != std::string_view::npos; size = slash + 1) {
      if (!is_safe_relative_path(relative.substr(size, slash - size))) break;
    }
    return std::string(relative.substr(0, size));
  }

  // The outermost, with its slash. Empty if there is none.
  std::string excluded_folder_of(const std::string& relative) const {
    const std::string folders = options_.filter.excludes.empty() ? "" : folders_of(relative);
    for (size_t size = 0; size < folders.size();) {
      size = folders.find('/', size) + 1;
      if (options_.filter.excludes_it(folders.substr(0, size - 1), true)) return folders.substr(0, size);
    }
    return "";
  }

  void take(const ListedObject& object) {
    const std::string relative = object.key.substr(prefix_.size());
    if (!excluded_.empty() && relative.starts_with(excluded_)) return;
    excluded_ = excluded_folder_of(relative);
    if (!excluded_.empty()) {
      move_to(std::string(folder_above(excluded_)));
      return visit_folder(Kind::kFiltered, excluded_);
    }
    move_to(folders_of(relative));
    if (object.key.ends_with('/') && object.size == 0) return;  // it only marks a folder
    const std::string path = with_slash(top_) + relative;
    WalkEntry entry{options_.filter.admits(relative, false) ? Kind::kFile : Kind::kFiltered, path, relative};
    entry.version = version_of({"s3", "", folder_.host, 0, '/' + object.key}, object.entity_tag, object.size,
                               object.modified_seconds);
    entry.entity_tag = object.entity_tag;
    if (entry.kind == Kind::kFile && relative.find('\0') != std::string::npos) {
      entry.kind = Kind::kUnreadable;
      entry.why = "its key has a zero byte, which no list can hold";
    }
    visit_(entry);
  }

  // Leaves and enters folders until this one is open.
  void move_to(const std::string& folder) {
    for (; !folder.starts_with(open_); open_.resize(folder_above(open_).size())) visit_folder(Kind::kFolderEnd, open_);
    while (open_.size() < folder.size()) {
      open_ = folder.substr(0, folder.find('/', open_.size()) + 1);
      visit_folder(Kind::kFolder, open_);
    }
  }

  void visit_folder(Kind kind, const std::string& folder) {
    const std::string relative = folder.substr(0, folder.size() - 1), path = with_slash(top_) + relative;
    visit_({kind, path, relative, version_of_folder(folder)});
  }

  Version version_of_folder(const std::string& relative) const {
    return version_of({"s3", "", folder_.host, 0, folder_.path + relative}, "folder", 0, 0);
  }

  Client& client_;
  const std::string& top_;
  const WalkOptions& options_;
  const Visit& visit_;
  const Url folder_ = Url::parse(with_slash(top_));
  const std::string prefix_ = folder_.path.substr(1);
  std::string open_, excluded_;  // folders, relative and with their slashes
  std::string last_key_;
  std::atomic<bool> is_unwanted_ = false;
  std::future<ListingPage> next_page_;
};

}  // namespace

void walk_bucket(Client& client, const std::string& folder, const WalkOptions& options, const Visit& visit) {
  BucketWalk(client, folder, options, visit).run();
}

}  // namespace hopsum::urls
