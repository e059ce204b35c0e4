// The JSON of a checkpoint's headers, indexes and settings, which may be large and may come from anyone.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "hopsum/bytes.h"

namespace hopsum::checkpoint {

using Json = nlohmann::json;

inline constexpr uint64_t kMaxJsonSize = 100'000'000;  // the format's own limit on a header

// With its control characters escaped.
std::string quote(const std::string& name);

// Nothing unless `name` is a path that stays in or below the folder.
std::optional<std::filesystem::path> path_within(const std::filesystem::path& folder, const Json& name);

// Gives `take` each member at `depth`, with the name of the top one that holds it, and keeps none of them.
// The text must be an object, or a list if `is_list`. A list's members have no names.
void parse_members(ByteView text, int depth,
                   const std::function<void(const std::string& top, const std::string& name, const Json& value)>& take,
                   bool is_list = false);

}  // namespace hopsum::checkpoint
