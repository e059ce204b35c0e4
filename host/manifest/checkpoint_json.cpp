#include "checkpoint_json.h"

#include <algorithm>
#include <tuple>

#include "hopsum/error.h"

namespace hopsum::checkpoint {

std::string quote(const std::string& name) { return Json(name).dump(-1, ' ', true, Json::error_handler_t::replace); }

std::optional<std::filesystem::path> path_within(const std::filesystem::path& folder, const Json& name) {
  const std::filesystem::path relative = name.is_string() ? name.get<std::string>() : "";
  if (relative.empty() || relative.is_absolute() || std::ranges::count(relative, std::filesystem::path("..")) > 0 ||
      relative.native().find('\0') != std::string::npos)
    return std::nullopt;
  return folder / relative.lexically_normal();
}

void parse_members(ByteView text, int depth,
                   const std::function<void(const std::string& top, const std::string& name, const Json& value)>& take,
                   bool is_list) {
  using Event = Json::parse_event_t;
  constexpr int kMaxDepth = 16;
  std::string top, name;
  const auto on_event = [&](int at, Event event, Json& value) {
    if (at > kMaxDepth) refuse("its JSON is nested too deeply");
    if (at == 0 && (event == Event::value || event == (is_list ? Event::object_start : Event::array_start)))
      refuse(is_list ? "its JSON is not a list" : "its JSON is not an object");
    if (event == Event::key && at == 1) top = value;
    if (event == Event::key && at == depth) name = value;
    if (at != depth || (event != Event::value && event != Event::object_end && event != Event::array_end)) return true;
    take(top, name, value);
    return false;
  };
  try {
    std::ignore = Json::parse(text.begin(), text.end(), on_event);
  } catch (const Json::parse_error& error) {
    refuse("its JSON is broken at byte " + std::to_string(error.byte));
  } catch (const Json::out_of_range&) {
    refuse("its JSON has a number that is too large");
  }
}

}  // namespace hopsum::checkpoint
