#include "dedup/json_record.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>

#include "hopsum/error.h"

namespace hopsum::dedup {
namespace {

using nlohmann::json;

constexpr size_t kMaxDepth = 256;

// Each value becomes a letter for its type, its length and its content.
class Canonicalizer : public json::json_sax_t {
 public:
  explicit Canonicalizer(const std::string& field) : field_key_(field.empty() ? "" : encoded('k', field)) {}

  bool null() override { return add('z', ""); }
  bool boolean(bool value) override { return add('b', value ? "1" : "0"); }
  // Only numbers with a minus sign come here.
  bool number_integer(number_integer_t value) override { return add('n', value == 0 ? "-0" : std::to_string(value)); }
  bool number_unsigned(number_unsigned_t value) override { return add('n', std::to_string(value)); }
  bool number_float(number_float_t /*rounded*/, const string_t& written) override { return add('n', written); }
  bool string(string_t& value) override { return add('s', value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*count*/) override { return open(); }
  bool start_array(size_t /*count*/) override { return open(); }
  bool end_object() override { return close('o'); }
  bool end_array() override { return close('a'); }

  bool key(string_t& name) override {
    open_.back().key = encoded('k', name);
    return true;
  }

  bool parse_error(size_t position, const std::string& /*token*/, const json::exception& /*error*/) override {
    throw Error(ErrorKind::kInvalidArgument, "it is not JSON, at byte " + std::to_string(position));
  }

  std::optional<std::string> result;
  bool is_null = false;  // the last value in the result

 private:
  struct Container {
    std::vector<std::pair<std::string, std::string>> members;
    std::string key;  // empty in an array
  };

  static std::string encoded(char type, std::string_view content) {
    return absl::StrCat(std::string_view(&type, 1), content.size(), ":", content);
  }

  bool open() {
    if (open_.size() == kMaxDepth) throw Error(ErrorKind::kLimit, "it is nested over the limit of 256 deep");
    open_.emplace_back();
    return true;
  }

  bool close(char type) {
    auto members = std::move(open_.back().members);
    open_.pop_back();
    std::ranges::stable_sort(members, {}, [](const auto& member) -> const std::string& { return member.first; });
    std::string content;
    for (const auto& [key, value] : members) absl::StrAppend(&content, key, value);
    return add(type, content);
  }

  bool add(char type, std::string_view content) {
    const bool wanted = field_key_.empty() ? open_.empty() : open_.size() == 1 && open_[0].key == field_key_;
    if (wanted) result = result.value_or("") + encoded(type, content);
    if (wanted) is_null = type == 'z';
    if (!open_.empty()) open_.back().members.emplace_back(open_.back().key, encoded(type, content));
    return true;
  }

  const std::string field_key_;
  std::vector<Container> open_;
};

}  // namespace

RecordKey RecordKey::of(std::string_view text, const std::string& field) {
  // The parser would take a zero byte for the end, and ignore the rest.
  if (text.find('\0') != std::string_view::npos)
    throw Error(ErrorKind::kInvalidArgument, "it is not JSON in UTF-8: it has a zero byte");
  Canonicalizer canonicalizer(field);
  json::sax_parse(text, &canonicalizer);
  if (!canonicalizer.result) return {Kind::kMissing, ""};
  return {!field.empty() && canonicalizer.is_null ? Kind::kNull : Kind::kValue, std::move(*canonicalizer.result)};
}

}  // namespace hopsum::dedup
