// The kinds of list that can be checked: the lines of coreutils, BSD and OpenSSL, alone or in a PGP signature; a side
// file with one digest; a hashdeep file; a BagIt bag; and a Hugging Face cache.
#pragma once

#include "manifest/listed_file.h"
#include "support/line_reader.h"

namespace hopsum {

struct ListRequest {
  std::string path;  // a URL, or of a file or a folder on this machine; "-" is standard input
  bool zero_terminated = false;
  bool joins_digests = true;         // a file's lines of several functions come as one entry
  bool has_chosen_function = false;  // then a file needs no more than that, if hopsum lacks its others
};

// Whether a list of this name is a folder on this machine.
bool is_folder_list(const std::string& path);

// Finds the list's format, and gives the sink what it says. Throws if it is no list at all.
void read_list(const ListRequest& request, Session& session, ListSink& sink);

// A list that is being read. For the formats.
struct OpenList {
  const ListRequest& request;
  Session& session;
  ListSink& sink;
  LineReader* lines = nullptr;  // null for a folder
  std::string_view head = {};   // the start of a file, less any byte order mark; valid until a line is read

  // Reports each line for which `take` throws kInvalidArgument. `take` says whether the line held a digest.
  void for_each_line(const std::function<bool(std::string_view)>& take) const;
};

void read_digest_lines(const OpenList& list);

bool is_signed_list(const OpenList& list);
void read_signed_list(const OpenList& list);

bool is_hashdeep_list(const OpenList& list);
void read_hashdeep_list(const OpenList& list);

}  // namespace hopsum
