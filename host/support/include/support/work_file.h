// The files that hopsum keeps beside an output.
#pragma once

#include "input/file_system.h"
#include "input/version.h"

namespace hopsum {

inline constexpr std::string_view kMapMagic = "\x89HOPMAP\n", kJournalMagic = "hopsum journal 1\n",
                                  kVersionsMagic = "hopsum versions 1\n", kScrubMagic = "hopsum scrub 1\n";

struct WorkKind {
  std::string_view suffix;
  std::string_view magic;  // that it starts with; if there is none, a killed run's work is of no use
};

inline constexpr WorkKind kTextPart{".hopsum-part", ""}, kMapPart{".hopsum-part", kMapMagic},
    kJournalWork{".hopsum-journal", kJournalMagic}, kLeavesWork{".hopsum-leaves", kMapMagic},
    kVersionsWork{".hopsum-versions", kVersionsMagic}, kScrubWork{".hopsum-scrub", kScrubMagic};

// What a repair overwrote. It always goes by its checked name, so that a walk knows it without having to read it.
inline constexpr WorkKind kSavedWork{".hopsum-saved", "hopsum saved 1\n"};

// One run at a time may have it. It is removed when destroyed, unless it is kept or was found with earlier work in it.
//
// It is known for hopsum's own in one of two ways, so that no user's file is ever taken for it. Under the output's name
// and the suffix, it starts with its magic. Otherwise, or if that name is taken, the name ends in its own checksum.
class WorkFile {
 public:
  WorkFile(const std::string& output, const WorkKind& kind, mode_t mode = 0600);
  WorkFile(const WorkFile&) = delete;
  WorkFile& operator=(const WorkFile&) = delete;
  ~WorkFile();

  const std::string& path() const { return path_; }
  int descriptor() const { return descriptor_.get(); }
  bool is_kept() const { return kept_; }
  void keep(bool kept = true) { kept_ = kept; }

  // Throws if `input` is this file.
  void check_is_not(const std::string& input);

 private:
  void open_and_lock(int flags, mode_t mode);

  std::string path_;
  Descriptor descriptor_;
  bool kept_ = false;
};

// The name that ends in its own checksum.
std::string checked_work_path(const std::string& output, const WorkKind& kind);

// Where work with no magic is.
std::string text_work_path(const std::string& output);

// Where work that outlasts its run is, or may be put: under a name that is hopsum's own by the same two rules, or free.
std::string lasting_work_path(const std::string& output, const WorkKind& kind);

// The first needs only the name, and is quick.
inline bool may_be_work_file(std::string_view name) { return name.find(".hopsum-") != std::string_view::npos; }
bool is_work_file(const std::string& path, const FileSystem& files = FileSystem::of_this_process());

}  // namespace hopsum
