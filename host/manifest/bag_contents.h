// The files that a bag really holds.
#pragma once

#include <deque>
#include <map>
#include <memory_resource>

#include "hopsum/session.h"
#include "storage/walker.h"

namespace hopsum {

// A bag's names are only ever looked up here, and never given to the system, so none can lead out of the bag.
class BagContents {
 public:
  // Kept small, since there may be millions.
  struct Entry {
    std::string_view name() const { return name_start; }
    bool is_payload() const { return name().starts_with("data/"); }

    const char* name_start;
    std::unique_ptr<uint8_t[]> digests = {};  // from when one manifest lists it until all have
    uint32_t listed_by = 0;                   // a bit for each manifest
    bool is_respelt = false;                  // a manifest has it under another spelling
  };

  BagContents(const std::string& folder, Session& session);

  // Null if there is none.
  Entry* find(std::string_view name);

  // The one file that has this name in any Unicode normal form. Null if there is none, or several.
  Entry* find_in_any_form(const std::string& name);

  std::deque<Entry> entries;              // all but the folders, sorted by name
  std::map<const Entry*, Error> refused;  // those of them that must not be opened
  std::map<std::string, Error> unlisted_folders;
  bool has_payload_folder = false;
  uint64_t payload_files = 0, payload_bytes = 0;

 private:
  void add(const WalkEntry& found, const std::string& real_prefix);

  std::pmr::monotonic_buffer_resource names_;
  std::multimap<std::string, Entry*> decomposed_;  // by the composed form, where that is not the name
  size_t latest_ = 0;
};

}  // namespace hopsum
