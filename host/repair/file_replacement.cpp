#include "repair/file_replacement.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdio>

#include "hopsum/hopmac.h"
#include "repair/file_copy.h"
#include "repair/in_use.h"
#include "repair/mosaic.h"
#include "support/ascii.h"
#include "support/output_file.h"
#include "support/url.h"

namespace hopsum::mend {
namespace {

// What is restored takes the permissions of its copy, but a backup on exFAT or SMB shows everything as open to all.
constexpr mode_t kRestoredModeLimit = 0775;

class FileReplacer {
 public:
  FileReplacer(Workshop& shop, const WantedFile& wanted) : shop_(shop), wanted_(wanted) {}

  ReplacedFile run() {
    try {
      open_old();
      find_content();
      if (!request_.dry_run) install();
      return result_;
    } catch (const Error& error) {
      if (!place_) throw;
      const std::string held = path_of(place_->folder.get()) + '/';
      throw Error(error.kind(), replace_all(error.what(), {{held, ""}}), error.remedy());
    }
  }

 private:
  void open_old() {
    place_ = shop_.folder.find(wanted_.name);
    const std::optional<struct stat> status = place_ ? place_->status() : std::nullopt;
    if (status && S_ISLNK(status->st_mode)) throw Error(ErrorKind::kIo, "it is a link that leads nowhere");
    check_is_as_surveyed();
    if (!status) return;
    old_ = place_->open();
    check_not_in_use(old_.get(), !request_.dry_run);
  }

  void check_is_as_surveyed() const {
    const std::optional<struct stat> now = place_ ? place_->status() : std::nullopt;
    if (now.has_value() != entry_.read.has_value() ||
        (now && !Version::of(*now).is_same_but_for_change_time(*entry_.read->version)))
      throw Error(ErrorKind::kChanged, "something else changed it during the repair");
  }

  void find_content() {
    std::vector<std::shared_ptr<Source>> copies;
    if (old_) copies.push_back(storage_.open(path_of(old_.get())).source);
    std::string reasons;
    for (const SourceFile& file : wanted_.copies) {
      std::string why = "it differs too";
      try {
        const std::shared_ptr<Source> source = storage_.open(file.path, NameOrigin::kFoundLink).source;
        if (model_ == nullptr && !is_url(file.path)) model_ = &file;
        copies.push_back(source);
        result_.source = file.path;
        if (may_have_size(source->size()) && take(source)) return;
      } catch (const WriteError&) {
        throw;
      } catch (const Error& error) {
        shop_.session.check_not_cancelled();
        why = error.what();
      }
      reasons.append(reasons.empty() ? " (" : "; ").append(file.path).append(": ").append(why);
    }
    result_.source.clear();
    std::erase_if(copies, [](const std::shared_ptr<Source>& copy) { return !copy->size(); });
    if (copies.size() > 1) {
      uint64_t size = 0;
      for (const std::shared_ptr<Source>& copy : copies) size = std::max(size, *copy->size());
      const std::shared_ptr<Source> pieced = piece_together(copies, recorded_ ? recorded_->size() : size, shop_.session,
                                                            std::bind_front(&FileReplacer::is_right, this));
      if (pieced && take(pieced)) return;
    }
    throw Error(ErrorKind::kIo, "no source has it" + reasons + (reasons.empty() ? "" : ")"));
  }

  bool may_have_size(std::optional<uint64_t> size) const { return !size || !recorded_ || size == recorded_->size(); }

  bool is_right(const std::shared_ptr<Source>& source) {
    const HashFunction& function = *wanted_.layout.function;
    const HashOutput output = function.hash(shop_.session, source);
    result_.size = output.size;
    return equal_in_constant_time(wanted_.layout.claim_met_by(output.first(function.parameters().length), output.size),
                                  entry_.listed.digest);
  }

  bool take(const std::shared_ptr<Source>& source) {
    if (request_.dry_run) return is_right(source);
    if (!part_) as_writing([&] { open_part(); });
    const int part = part_->descriptor();
    record_.digest = copy_content(shop_.session, source, part, !old_ || has_holes(old_.get()));
    bool matches = false;
    as_writing([&] {
      const std::shared_ptr<Source> disk =
          reopen_from_disk(storage_, part, {{0, static_cast<uint64_t>(status_of(part).st_size)}});
      matches = is_right(disk);
      if (!matches && shop_.session.start(disk).wait().first(32) != record_.digest) throw read_back_differs();
    });
    return matches;
  }

  // No other source would fare better after such a failure.
  static void as_writing(const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      throw WriteError(error);
    }
  }

  void open_part() {
    if (!place_) place_ = shop_.folder.find(wanted_.name, std::bind_front(&FileReplacer::make_folder, this));
    // A missing file that only a URL supplies keeps this mode, since nothing says who may read it.
    with_error_prefix("cannot write in its folder", [&] { part_.emplace(place_->path(), kTextPart, 0600); });
  }

  // It gets its name only when it has its permissions, so that a kill leaves none with the wrong ones.
  void make_folder(const Place& place, const std::string& name) {
    const std::lock_guard lock(shop_.mutex);
    if (place.status()) return;
    shop_.saved.append(SavedFile::kMadeFolder, bytes_of(name));
    shop_.saved.sync();
    shop_.made_folders.push_back(name);

    const auto levels_up = static_cast<size_t>(std::ranges::count(wanted_.name.substr(name.size()), '/'));
    std::string_view model = model_ != nullptr && levels_up <= model_->depth + 1 ? model_->path : std::string_view();
    for (size_t level = 0; level < levels_up && !model.empty(); ++level) model = folder_above(model);
    const std::string part = text_work_path(place.path());
    rmdir(part.c_str());
    check_write(mkdir(part.c_str(), model.empty() ? 0777 : 0700), "cannot make its folder");
    if (!model.empty()) {
      const Descriptor made = FileSystem::of_this_process().open(part, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
      const mode_t inherited = status_of(made.get()).st_mode & S_ISGID;
      take_permissions_of(std::string(model), made.get(), kRestoredModeLimit);
      fchmod(made.get(), (status_of(made.get()).st_mode & 0777) | inherited | S_IRWXU);
    }
    check_write(rename_to_new_name(part.c_str(), place.path().c_str()), "cannot make its folder");
    place.sync();
  }

  void give_attributes(int part) const {
    if (old_) {
      copy_attributes(old_.get(), part);
    } else if (model_ != nullptr) {
      take_permissions_of(model_->path, part, kRestoredModeLimit);
      if (const std::optional<PathStatus> copy = storage_.find(model_->path))
        set_modification_time(part, copy->version);
    }
    // The time of an edit that is gone would make later damage pass for an edit.
    if (recorded_ && entry_.status != Status::kDamaged) set_modification_time(part, *recorded_);
    check_write(fsync(part));
  }

  void install() {
    give_attributes(part_->descriptor());
    const std::string path = place_->path();
    const bool keeps_old = old_ && request_.saves;
    std::string kept;
    for (struct stat taken{}; keeps_old && (kept.empty() || lstat(kept.c_str(), &taken) == 0);) {
      ++record_.number;
      kept = record_.kept_path(path);
    }
    if (request_.saves) {
      record_.former = old_ ? *entry_.read->version : Version();
      record_.written = Version::of(status_of(part_->descriptor()));
      shop_.saved.append(SavedFile::kReplacedFile, record_.pack());
      shop_.saved.sync();
    }

    check_is_as_surveyed();
    // Without hard links, the name is gone for a moment. Replacement::recover mends a kill in that moment.
    const bool is_linked = keeps_old && link(path.c_str(), kept.c_str()) == 0;
    if (keeps_old && !is_linked) check_write(rename_to_new_name(path.c_str(), kept.c_str()), "cannot save it");
    const char* const part = part_->path().c_str();
    if ((old_ ? rename(part, path.c_str()) : rename_to_new_name(part, path.c_str())) != 0) {
      const Error error = system_error(errno, "cannot rename its copy");
      if (is_linked) unlink(kept.c_str());
      if (keeps_old && !is_linked && rename_to_new_name(kept.c_str(), path.c_str()) != 0) part_->keep();
      throw Error(error);
    }
    part_->keep();
    place_->sync();
    if (keeps_old) result_.saved_as = record_.kept_path(wanted_.name);
  }

  Workshop& shop_;
  const WantedFile& wanted_;
  const RepairRequest& request_ = shop_.request;
  Storage& storage_ = shop_.session.storage();
  const UpdateEntry& entry_ = wanted_.entry;
  const std::optional<Version>& recorded_ = entry_.listed.version;

  std::optional<Place> place_;
  Descriptor old_;
  const SourceFile* model_ = nullptr;  // the first local copy, whose permissions a missing file takes
  std::optional<WorkFile> part_;
  Replacement record_{wanted_.name};
  ReplacedFile result_;
};

}  // namespace

ReplacedFile replace_file(Workshop& workshop, const WantedFile& wanted) { return FileReplacer(workshop, wanted).run(); }

}  // namespace hopsum::mend
