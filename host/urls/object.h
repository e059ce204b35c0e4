// An object in a bucket, or a file on the web.
#pragma once

#include "input/file.h"
#include "urls/client.h"

namespace hopsum::urls {

// Its version is `entity_tag`, with or without quotes. If that is empty, no later run will trust the result.
Version version_of(const Url& url, std::string_view entity_tag, uint64_t size, int64_t modified_seconds);
Version version_of(const Url& url, const Head& head, uint64_t size);

// False only if both have entity tags, and those or the sizes differ. A listing's time may not be the object's own.
bool may_be_same_content(const Version& one, const Version& other);

// From a date as HTTP or a listing has it. Zero if it is none.
int64_t seconds_of(std::string_view date);

// What the first reply said of it. Every later one is held to that.
struct Object {
  // Fetches about `ahead` bytes of its start. Zero is for one that is thought to be empty.
  static Object open(std::shared_ptr<Client> client, const Url& url, size_t ahead);

  bool is_whole() const { return size == start.size(); }

  // Asks for the bytes from `begin` up to `end`, if `request` is for less than all of it. Throws if it has changed.
  Reply ask_again(Request request, std::optional<ContentRange> range) const;

  std::shared_ptr<Client> client;
  Url url;
  Version version = {};
  std::optional<uint64_t> size = {};
  Bytes start = {};
  std::string entity_tag = {}, content_encoding = {};
  bool has_ranges = false;  // and a strong entity tag to tie them together

  // Where redirects led. Asking there saves them, and another try might lead to a mirror with other entity tags.
  std::optional<Request> found_at = {};
};

// For an object that is whole or has ranges.
std::shared_ptr<Source> ranged_source(Object object);

// For any other. With `may_lack_end`, a body may end with its connection. `on_end` gets the KT128 of all that was read,
// and may throw.
std::shared_ptr<Source> stream_source(Object object, bool may_lack_end, std::function<void(const Bytes&)> on_end);

}  // namespace hopsum::urls
