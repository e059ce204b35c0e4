// Folders on this machine that carry the digests of their own files.
//
// A reader hashes nothing. It gives the sink each file with its digests, and reports all else that is wrong.
#pragma once

#include "manifest/listed_file.h"

namespace hopsum {

// A BagIt bag (RFC 8493), or what is left of one that has lost its bagit.txt.
bool is_bag(const std::string& folder);
void read_bag(const std::string& folder, Session& session, ListSink& sink);

// A Hugging Face cache, one of its repositories, or one of their snapshots.
bool is_hub_cache(const std::string& folder);
void read_hub_cache(const std::string& folder, Session& session, ListSink& sink);

}  // namespace hopsum
