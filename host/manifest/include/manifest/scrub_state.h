// What scrubs keep from one run to the next. docs/formats.md has the format.
#pragma once

#include "manifest/scrub_list.h"
#include "support/output_file.h"
#include "support/records.h"

namespace hopsum {

// A run first checks again the files that failed, and then the others in their turn.
enum ScrubLane { kInTurn, kAgain };

// One run at a time may have it. Its errors name it, and have the remedy kScrubState.
class ScrubState {
 public:
  // A file that a run stopped at. The next run starts with it.
  struct Bookmark {
    ScrubMark::Key key{};
    int64_t begun_at = 0;   // when its first byte was read
    uint32_t restarts = 0;  // how often what was saved of it was of no use
  };

  // Throws if the path is of any other kind of file.
  ScrubState(const std::string& manifest, const std::optional<std::string>& path);

  const std::string& path() const { return path_; }

  // Whether a listed name leads to this file.
  bool is(const std::string& name) const;

  // Fills in the list's marks and the members below, and starts a new run. So it throws if nothing can be saved.
  void begin_run(ScrubList& list, Tally& tally);

  // What these are given reaches the file within a second, if more follows.
  void save(const ScrubMark& mark);
  void save_members();
  void flush();

  // Flushes it to the disk.
  void end_run();

  // Runs `work`, which writes this file or one beside it, and says so in any error.
  void guard(const std::function<void()>& work) const;

  uint32_t run = 0;
  uint32_t untagged_algorithm = 0;    // the id of the function of untagged digests, once a match has shown it
  std::array<Bookmark, 2> bookmarks;  // by lane

 private:
  struct Reading;

  void open_existing(bool is_ours_by_name);
  Reading read_into(ScrubList& list);
  void rewrite(const ScrubList& list);
  void pack(const ScrubMark& mark);
  void end_marks();
  void append_members();
  void write(const std::function<void()>& work) const;

  std::string path_, name_;  // the real path, and its last part
  std::string scope_;        // the manifest, and where its names start
  mode_t mode_ = 0;
  bool is_empty_ = false;
  Descriptor existing_;  // one of these two holds the lock
  std::optional<OutputFile> fresh_;
  std::optional<RecordWriter> records_;
  Packer marks_;
};

}  // namespace hopsum
