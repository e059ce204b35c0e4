#pragma once

#include "storage/walker.h"
#include "urls/client.h"

namespace hopsum::urls {

struct ListedObject {
  std::string key, entity_tag;
  uint64_t size = 0;
  int64_t modified_seconds = 0;
};

// It may be empty and still not be the last.
struct ListingPage {
  std::vector<ListedObject> objects;  // in the byte order of their keys
  std::string next_token;             // empty for the last
};

struct ListingRequest {
  Url folder;  // its path ends in a slash
  std::string token = {}, start_after = {};
  bool wants_only_one = false;
  const std::atomic<bool>* stop = nullptr;
};

// One request of ListObjectsV2, with retries.
ListingPage list_page(Client& client, const ListingRequest& request);

bool has_objects_under(Client& client, const Url& folder);

// As hopsum::walk. The folders are what the slashes in the keys make of them.
void walk_bucket(Client& client, const std::string& folder, const WalkOptions& options, const Visit& visit);

}  // namespace hopsum::urls
