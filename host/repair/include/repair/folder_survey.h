// Reads the files that a manifest lists, and tells the damaged ones from the edited ones as an update does.
#pragma once

#include "manifest/digest_layout.h"
#include "manifest/update_verdict.h"
#include "repair/folder.h"
#include "repair/modes.h"
#include "repair/source_folders.h"
#include "storage/absent_drives.h"

namespace hopsum::mend {

class FolderSurvey {
 public:
  FolderSurvey(Job& job, const Folder& folder);

  size_t size() const { return files.size(); }
  const std::string& name_of(size_t index) const { return listed_.entries[index].name; }
  const DigestLayout& layout_of(size_t index);

  // Whether a file that differs has no record of its size and time, by which to know damage.
  bool lacks_record(size_t index) const { return !files[index].listed.version; }

  SourceFolders find_in_sources(const std::vector<size_t>& wanted, Listener& listener) const;

  // For each listed file, in the order of the names. Its name is its whole path, and its digest is all that the list
  // claims. Its status is kUnchanged, kDamaged, kChanged, kMissing, or kUnreadable with one of the `errors`.
  std::deque<UpdateEntry> files;
  std::map<size_t, Error> errors;

  AbsentDrives::Folders saved_folders;

 private:
  void load();
  void place_names();
  void guess_function();
  bool recall_versions(const HashFunction& function);
  void read_files();
  void check_working_folder() const;
  void take(size_t index, const FileOutcome& outcome);
  void fail(size_t index, const Error& error);
  std::string path_for(const std::string& name) const;

  Job& job_;
  const Folder& folder_;
  Storage& storage_ = job_.session.storage();
  const std::string& list_ = *job_.request.manifest;
  CheckPolicy policy_{job_.request.function, job_.session};
  DigestLayouts layouts_{policy_, false};
  ListedFiles listed_;
  size_t untagged_size_ = 0;
  bool is_function_known_ = true;
};

// Of the wanted files, those whose drives seem not to be mounted, each with the folder that is left of its drive.
// A repair's own `made_folders` are no such sign.
std::map<size_t, std::string> find_absent_drives(const FolderSurvey& survey, const std::vector<size_t>& wanted,
                                                 const std::set<std::string>& made_folders, Storage& storage);

}  // namespace hopsum::mend
