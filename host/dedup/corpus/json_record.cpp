// simdjson takes the common case: strict JSON whose fields are strings. It rounds numbers and refuses what Python adds
// to JSON, so all else goes to JsonTree.
#include "dedup/corpus/json_record.h"

#include <absl/container/inlined_vector.h>
#include <simdjson.h>

#include <optional>

#include "dedup/corpus/json_tree.h"

namespace hopsum::dedup {
namespace {

static_assert(RecordKeys::kPadding >= simdjson::SIMDJSON_PADDING);

// It sets aside 14 times a record's size.
constexpr size_t kMaxStrictSize = size_t{1} << 20;

struct StrictValue {
  simdjson::dom::element element;

  bool is_null() const { return element.is_null(); }
  std::optional<std::string_view> string() const {
    return element.is_string() ? std::optional(element.get_string().value_unsafe()) : std::nullopt;
  }
  bool append_canonical(std::string& into) const {
    if (element.is_string()) JsonTree::append_canonical_string(*string(), into);
    return element.is_string();
  }
  void for_each_member(const auto& visit) const {
    simdjson::dom::object object;
    if (element.get(object) != simdjson::SUCCESS) return;
    for (const auto [name, value] : object) visit(name, StrictValue{value});
  }
};

struct LenientValue {
  const JsonTree* tree;
  JsonTree::Value value;

  bool is_null() const { return tree->type(value) == JsonTree::Type::kNull; }
  std::optional<std::string_view> string() const {
    const bool is_text = tree->type(value) == JsonTree::Type::kString && simdjson::validate_utf8(tree->text(value));
    return is_text ? std::optional(tree->text(value)) : std::nullopt;
  }
  bool append_canonical(std::string& into) const {
    tree->append_canonical(value, into);
    return true;
  }
  void for_each_member(const auto& visit) const {
    if (tree->type(value) != JsonTree::Type::kObject) return;
    for (JsonTree::Value name = value + 1; name < tree->after(value); name = tree->after(name + 1))
      visit(tree->text(name), LenientValue{tree, name + 1});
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

// Nothing if this kind of value cannot spell it.
template <class Value>
std::optional<RecordKey> key_of(const Value& record, const std::vector<std::string>& fields, std::string& canonical) {
  RecordKey key{RecordKey::Kind::kCanonical, {}, 0};
  canonical.clear();
  if (fields.empty() && !record.append_canonical(canonical)) return std::nullopt;
  for (size_t index = 0; index < fields.size(); ++index) {
    Matches<Value> matches;
    find_field(record, fields[index], matches);
    if (!matches.empty()) key.fields_met |= uint64_t{1} << index;
    if (matches.empty() || matches.back().is_null()) key.kind = RecordKey::Kind::kNone;
    if (key.kind == RecordKey::Kind::kNone) continue;
    if (fields.size() == 1 && matches.size() == 1) {
      if (const auto text = matches[0].string()) return RecordKey{RecordKey::Kind::kString, *text, key.fields_met};
    }
    if (index > 0) canonical += ',';
    for (const Value& match : matches) {
      if (!match.append_canonical(canonical)) return std::nullopt;
    }
  }
  if (key.kind == RecordKey::Kind::kCanonical) key.bytes = canonical;
  return key;
}

}  // namespace

Parameters canonical_parameters(Parameters for_strings) {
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
  JsonTree lenient;
};

RecordKeys::RecordKeys(std::vector<std::string> fields)
    : fields_(std::move(fields)), parsers_(std::make_unique<Parsers>()) {
  if (parsers_->strict.allocate(0, kMaxJsonDepth) != simdjson::SUCCESS) throw std::bad_alloc();
}

RecordKeys::~RecordKeys() = default;

RecordKey RecordKeys::of(std::string_view text) {
  StrictValue strict;
  if (!fields_.empty() &&
      parsers_->strict.parse(text.data(), text.size(), false).get(strict.element) == simdjson::SUCCESS) {
    if (const std::optional<RecordKey> key = key_of(strict, fields_, canonical_)) return *key;
  }
  parsers_->lenient.parse(text);
  return *key_of(LenientValue{&parsers_->lenient, 0}, fields_, canonical_);
}

}  // namespace hopsum::dedup
