#include "repair/folder.h"

#include <fcntl.h>

#include <algorithm>
#include <filesystem>

#include "support/output_file.h"
#include "support/url.h"

namespace hopsum::mend {

std::optional<struct stat> Place::status() const {
  struct stat status{};
  if (lstat(path().c_str(), &status) == 0) return status;
  if (errno != ENOENT) throw system_error(errno);
  return std::nullopt;
}

Descriptor Place::open() const {
  const FileSystem& files = FileSystem::of_this_process();
  const Descriptor handle = files.open(path(), O_PATH | O_NOFOLLOW);
  if (!S_ISREG(status_of(handle.get()).st_mode)) throw Error(ErrorKind::kIo, "it is not a regular file");
  return files.open(path_of(handle.get()), O_RDONLY);
}

void Place::sync() const { sync_folder(path_of(folder.get())); }

Folder::Folder(const RepairRequest& request) : request_(request) {
  const std::string given = request.into.value_or(".");
  with_error_prefix(given, [&] {
    path_ = with_slash(real_path(given));
    descriptor_ = FileSystem::of_this_process().open(path_, O_PATH | O_DIRECTORY);
  });
}

SavedFile Folder::open_saved_file() const {
  const std::string& manifest = *request_.manifest;
  return {request_, path_ + manifest.substr(manifest.rfind('/') + 1), path_};
}

std::optional<std::string> Folder::locate(const std::string& path) const {
  std::error_code error;
  const std::string real = std::filesystem::weakly_canonical(path, error);
  if (error) throw system_error(error.value());
  return real.starts_with(path_) ? std::optional(real.substr(path_.size())) : std::nullopt;
}

std::optional<Place> Folder::find(const std::string& name, const MakeFolder& make) const {
  if (!is_safe_relative_path(name)) refuse("it is no name of a file in the folder");
  Place place{Descriptor(check_system(fcntl(descriptor_.get(), F_DUPFD_CLOEXEC, 0))), ""};
  size_t begin = 0;
  for (size_t end = name.find('/'); end != std::string::npos; begin = end + 1, end = name.find('/', begin)) {
    place.name = name.substr(begin, end - begin);
    if (!place.status()) {
      if (!make) return std::nullopt;
      make(place, name.substr(0, end));
    }
    place.folder = with_error_prefix(name.substr(0, end), [&] {
      return FileSystem::of_this_process().open(place.path(), O_PATH | O_DIRECTORY | O_NOFOLLOW);
    });
  }
  place.name = name.substr(begin);
  return place;
}

void Folder::remove_folders(std::vector<std::string> names) const {
  std::ranges::sort(names, std::greater());
  for (const std::string& name : names) {
    try {
      if (const std::optional<Place> place = find(name)) rmdir(place->path().c_str());
    } catch (const Error&) {
      continue;  // it is someone else's by now
    }
  }
}

std::string Replacement::kept_path(const std::string& path) const {
  return checked_work_path(path + '.' + std::to_string(number), kSavedWork);
}

Bytes Replacement::pack() const {
  return Packer().sized(bytes_of(name)).number(number).version(former).version(written).raw(digest).bytes;
}

Replacement Replacement::unpack(Unpacker fields) {
  return {std::string(chars_of(fields.sized())), fields.number<uint32_t>(), fields.version(), fields.version(),
          copy_of(fields.raw(32))};
}

void Replacement::recover(const Folder& folder) const {
  const std::optional<Place> place = folder.find(name);
  if (!place) return;
  const std::string path = place->path(), kept = kept_path(path), part = text_work_path(path);
  const std::optional<struct stat> now = place->status();
  struct stat left{};
  const bool has_part = lstat(part.c_str(), &left) == 0 && Version::of(left).looks_unedited_since(written);
  if (number > 0 && !now && has_part && FileId::of(kept)) {
    check_write(rename_to_new_name(kept.c_str(), path.c_str()), "cannot put it back");
  } else if (now && FileId::of(kept) == Version::of(*now).file() && now->st_nlink > 1) {
    unlink(kept.c_str());
  }
  if (has_part) unlink(part.c_str());
  place->sync();
}

FolderHistory::FolderHistory(const SavedFile& saved, std::span<const SavedFile::Run> runs) {
  for (const SavedFile::Run& run : runs) {
    const auto take = [&](SavedFile::Kind kind, Unpacker fields, uint64_t /*end*/) {
      if (kind == SavedFile::kImageRun) throw Error(ErrorKind::kIo, saved.path() + ": it is of an image");
      if (kind == SavedFile::kMadeFolder) made_folders.emplace_back(chars_of(fields.bytes));
      if (kind != SavedFile::kReplacedFile) return;
      replacements.push_back(with_error_prefix(saved.path(), [&] { return Replacement::unpack(fields); }));
    };
    is_whole = saved.read(run, take) && is_whole;
  }
}

}  // namespace hopsum::mend
