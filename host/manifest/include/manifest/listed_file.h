// What any kind of list says of its files.
#pragma once

#include "hopsum/manifest.h"

namespace hopsum {

struct ListedDigest {
  std::string tag;  // the function, such as "sha256", in any case; empty if the list does not say
  Bytes digest;
};

struct ListedFile {
  std::string name;                   // a path to open
  std::vector<ListedDigest> digests;  // at least one, and all must match
  std::optional<uint64_t> size = {};
  bool is_git_blob = false;  // its one digest is git's SHA-1, which covers a header and then the content
  bool is_exact = false;     // if no file has this name, no other spelling is tried
  uint64_t line = 0;         // in the list, if that is a file
};

// Takes what the reader of a list finds, in order.
class ListSink {
 public:
  virtual ~ListSink() = default;

  virtual void add_file(ListedFile file) = 0;

  // What the reader has found wrong by itself, such as a malformed line or a file that should not be there.
  virtual void add_finding(Finding finding) = 0;

  // The check will not pass. The message names what it is about.
  virtual void fail(const Error& error) = 0;

  virtual void note(const std::string& message) = 0;
};

}  // namespace hopsum
