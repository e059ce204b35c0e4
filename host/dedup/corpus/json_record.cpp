// simdjson takes the common case: strict JSON whose fields are strings. It rounds numbers and refuses what Python adds
// to JSON, so all else goes to JsonText.
#include "dedup/corpus/json_record.h"

#include <absl/container/inlined_vector.h>
#include <simdjson.h>

#include <optional>
#include <utility>
#include <variant>

#include "dedup/corpus/json_text.h"
#include "hopsum/error.h"

namespace hopsum::dedup {
namespace {

static_assert(RecordKeys::kPadding >= simdjson::SIMDJSON_PADDING);

// It sets aside 14 times a record's size.
constexpr size_t kMaxStrictSize = size_t{1} << 20;

// The two kinds of value append nothing, and return false, if they cannot give what is asked for.
struct StrictValue {
  simdjson::dom::element element;

  bool is_null_or_nan() const { return element.is_null(); }
  bool append_utf8(std::string& into) const {
    if (element.is_string()) into += element.get_string().value_unsafe();
    return element.is_string();
  }
  bool append_string(std::string& into) const { return append_utf8(into); }
  Score score() const {
    if (element.is_int64()) return Score::of_integer(element.get_int64().value_unsafe());
    if (element.is_uint64()) return Score::of_integer(element.get_uint64().value_unsafe());
    if (element.is_bool()) return Score::of_integer(element.get_bool().value_unsafe());
    if (element.is_double()) return Score::of_number(element.get_double().value_unsafe());
    return Score::of_text(element.is_string() ? element.get_string().value_unsafe() : "{}");
  }
  bool append_canonical(std::string& into) const {
    if (element.is_string()) JsonText::append_canonical_string(element.get_string().value_unsafe(), into);
    return element.is_string();
  }
  void for_each_member(const auto& visit) const {
    simdjson::dom::object object;
    if (element.get(object) != simdjson::SUCCESS) return;
    for (const auto [name, value] : object) visit(name, StrictValue{value});
  }
};

struct LenientValue {
  JsonText* text;
  JsonText::Value value;

  bool is_null_or_nan() const { return text->is_null_or_nan(value); }
  bool append_utf8(std::string& into) const {
    if (!text->is_string(value)) return false;
    const size_t start = into.size();
    text->append_string(value, into);
    const bool is_valid = simdjson::validate_utf8(std::string_view(into).substr(start));
    if (!is_valid) into.resize(start);
    return is_valid;
  }
  bool append_string(std::string& into) const {
    if (text->is_string(value)) text->append_string(value, into);
    return text->is_string(value);
  }
  Score score() const {
    std::string spelled;
    if (append_string(spelled)) return Score::of_text(spelled);
    append_canonical(spelled);
    if (spelled.ends_with(';')) spelled.pop_back();
    return spelled == "true" || spelled == "false" ? Score::of_integer(spelled == "true") : Score::of_text(spelled);
  }
  bool append_canonical(std::string& into) const {
    text->append_canonical(value, into);
    return true;
  }
  void for_each_member(const auto& visit) const {
    text->for_each_member(
        value, [&](std::string_view name, JsonText::Value inner) { visit(name, LenientValue{text, inner}); });
  }
};

// More than one if an object repeats a name.
template <class Value>
using Matches = absl::InlinedVector<Value, 1>;

template <class Value>
void find_field(const Value& object, std::string_view field, Matches<Value>& matches) {
  const size_t before = matches.size();
  object.for_each_member([&](std::string_view name, const Value& value) {
    if (name == field) matches.push_back(value);
  });
  if (matches.size() > before) return;
  object.for_each_member([&](std::string_view name, const Value& value) {
    if (field.size() > name.size() && field[name.size()] == '.' && field.starts_with(name))
      find_field(value, field.substr(name.size() + 1), matches);
  });
}

// Nothing if this kind of value cannot spell the key. Part of it may then have been appended.
template <class Value>
std::optional<RecordKey> key_of(const Value& record, const std::vector<std::string>& fields, bool missing_is_null,
                                std::string& into) {
  using enum RecordKey::Kind;
  if (fields.empty()) return record.append_canonical(into) ? std::optional(RecordKey{kCanonical, 0}) : std::nullopt;
  absl::InlinedVector<Matches<Value>, 4> values(fields.size());
  uint64_t fields_met = 0;
  bool lacks_one = false, has_value = false;
  for (size_t index = 0; index < fields.size(); ++index) {
    find_field(record, fields[index], values[index]);
    lacks_one = lacks_one || values[index].empty();
    if (values[index].empty()) continue;
    fields_met |= uint64_t{1} << index;
    has_value = has_value || !values[index].back().is_null_or_nan();
  }
  if ((lacks_one && !missing_is_null) || !has_value) return RecordKey{kNone, fields_met};
  if (fields.size() == 1 && values[0].size() == 1 && values[0][0].append_utf8(into))
    return RecordKey{kString, fields_met};
  for (size_t index = 0; index < fields.size(); ++index) {
    if (index > 0) into += ',';
    if (values[index].empty()) into += "null;";
    for (const Value& match : values[index]) {
      if (!match.append_canonical(into)) return std::nullopt;
    }
  }
  return RecordKey{kCanonical, fields_met};
}

// As JSON readers do, this takes the last if a name is repeated.
template <class Value>
std::optional<Value> value_of(const Value& record, std::string_view field) {
  Matches<Value> matches;
  find_field(record, field, matches);
  return matches.empty() || matches.back().is_null_or_nan() ? std::nullopt : std::optional(matches.back());
}

}  // namespace

Parameters canonical_parameters(Parameters for_strings) {
  if (for_strings.algorithm.has_fixed_length()) {
    refuse("lines and records are not compared by " + std::string(for_strings.algorithm.tag) +
           ", which has no customization to tell strings from other values");
  }
  if (for_strings.algorithm.is_tree()) {
    const ByteView mark = bytes_of("hopsum record 1");
    for_strings.customization.insert(for_strings.customization.end(), mark.begin(), mark.end());
  } else {
    for_strings.domain = for_strings.domain.value_or(kDefaultDomain) % 0x7F + 1;
  }
  return for_strings;
}

struct RecordKeys::Parsers {
  simdjson::dom::parser strict{kMaxStrictSize};
  JsonText lenient;
  std::variant<StrictValue, LenientValue> last;
};

RecordKeys::RecordKeys(std::vector<std::string> fields, bool missing_is_null)
    : fields_(std::move(fields)), missing_is_null_(missing_is_null), parsers_(std::make_unique<Parsers>()) {
  if (parsers_->strict.allocate(0, kMaxJsonDepth) != simdjson::SUCCESS) throw std::bad_alloc();
}

RecordKeys::~RecordKeys() = default;

RecordKey RecordKeys::append(std::string_view text, std::string& into) {
  StrictValue strict;
  if (!fields_.empty() &&
      parsers_->strict.parse(text.data(), text.size(), false).get(strict.element) == simdjson::SUCCESS) {
    const size_t start = into.size();
    parsers_->last = strict;
    if (const std::optional<RecordKey> key = key_of(strict, fields_, missing_is_null_, into)) return *key;
    into.resize(start);
  }
  const LenientValue lenient{&parsers_->lenient, parsers_->lenient.parse(text)};
  parsers_->last = lenient;
  return *key_of(lenient, fields_, missing_is_null_, into);
}

bool RecordKeys::append_text(std::string& into) const {
  const auto append_fields = [&](const auto& record) {
    bool is_first = true, has_only_strings = true;
    for (const std::string& field : fields_) {
      const auto value = value_of(record, field);
      if (!value) continue;
      if (!std::exchange(is_first, false)) into += '\n';
      if (!value->append_string(into)) has_only_strings = false;
    }
    return has_only_strings;
  };
  return std::visit(append_fields, parsers_->last);
}

Score RecordKeys::score(std::string_view field) const {
  const auto score_of = [&](const auto& record) {
    const auto value = value_of(record, field);
    return value ? value->score() : Score();
  };
  return std::visit(score_of, parsers_->last);
}

}  // namespace hopsum::dedup
