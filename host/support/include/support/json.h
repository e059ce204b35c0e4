#pragma once

#include <algorithm>
#include <nlohmann/json.hpp>

#include "support/text.h"

namespace hopsum {

using Json = nlohmann::ordered_json;

// JSON holds only Unicode, so a name that is not UTF-8 also gets its exact bytes, under KEY_base64.
inline void put_name(Json& object, const std::string& key, const std::string& name) {
  object[key] = name;
  if (!is_utf8(name)) object[key + "_base64"] = to_base64(name);
}

inline Json json_named(const std::string& name) {
  Json object;
  put_name(object, "name", name);
  return object;
}

inline void put_names(Json& object, const std::string& key, const std::vector<std::string>& names) {
  object[key] = names;
  if (std::ranges::all_of(names, is_utf8)) return;
  for (const std::string& name : names) object[key + "_base64"].push_back(to_base64(name));
}

// For a terminal it is all ASCII, so that no control character gets through.
inline std::string json_text(const Json& object, bool for_terminal) {
  return object.dump(-1, ' ', for_terminal, Json::error_handler_t::replace);
}

}  // namespace hopsum
