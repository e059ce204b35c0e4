#include "dedup/corpus/place_speller.h"

#include <fmt/format.h>

#include "support/json.h"

namespace hopsum::dedup {

void PlaceSpeller::append(const LinePlace& place, std::string& into) {
  std::string& name = names_[&place.path];
  if (name.empty()) {
    Json object;
    put_name(object, "path", place.path);
    name = json_text(object, only_ascii_);
    name = name.substr(1, name.size() - 2);
  }
  into += name;
  if (place.line > 0) into.append(",\"line\":").append(fmt::format_int(place.line).c_str());
  if (place.field != nullptr) {
    std::string& field = names_[place.field];
    if (field.empty()) field = json_text(*place.field, only_ascii_);
    into.append(",\"field\":").append(field);
  }
  if (place.similarity) fmt::format_to(std::back_inserter(into), ",\"similarity\":{}", *place.similarity);
  if (place.is_overlap) into += ",\"overlap\":true";
}

}  // namespace hopsum::dedup
