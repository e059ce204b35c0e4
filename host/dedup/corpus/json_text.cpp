#include "dedup/corpus/json_text.h"

#include <absl/container/inlined_vector.h>
#include <absl/functional/function_ref.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <simdjson.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <span>

#include "hopsum/error.h"

namespace hopsum::dedup {

class JsonText::Cursor {
 public:
  Cursor(std::string_view text, size_t at) : text_(text), at_(at) {}

  Value read_whole(std::vector<Value>& names) {
    take("\xEF\xBB\xBF");  // as is left where files were joined
    skip_spaces();
    const Value outermost = at_;
    skip_value(0, [&](Value name) { names.push_back(name); });
    if (at_ < text_.size()) fail();
    return outermost;
  }

  // Checks a value and the spaces after it. If it is an object, `on_name` gets the name of each member.
  void skip_value(size_t depth, absl::FunctionRef<void(Value)> on_name) {
    if (take("\"")) {
      string(nullptr);
    } else if (take("{")) {
      items("}", depth, [&] {
        on_name(at_);
        member_name(nullptr);
        skip_value(depth + 1, ignore_name);
      });
    } else if (take("[")) {
      items("]", depth, [&] { skip_value(depth + 1, ignore_name); });
    } else {
      literal();
    }
    skip_spaces();
  }

  // Reads up to the member's value.
  Value member_name(std::string* into) {
    if (!take("\"")) fail();
    string(into);
    skip_spaces();
    if (!take(":")) fail();
    skip_spaces();
    return at_;
  }

  // From after the opening quote. Without `into`, it only checks.
  void string(std::string* into) {
    while (true) {
      const size_t start = at_;
      skip_plain_characters();
      if (into != nullptr) into->append(text_, start, at_ - start);
      if (take("\"")) return;
      if (!take("\\")) fail();
      const uint32_t code = escape();
      if (into != nullptr) append_utf8(code, *into);
    }
  }

  // Appends a value's canonical spelling.
  void spell(std::string& into) {
    if (take("\"")) {
      const size_t start = into.size();
      string(&into);
      into.insert(start, absl::StrCat("s", into.size() - start, ":"));
    } else if (peek() == '{') {
      absl::InlinedVector<Value, 16> names;
      skip_value(0, [&](Value name) { names.push_back(name); });
      spell_object(names, into);
    } else if (take("[")) {
      into += '[';
      items("]", 0, [&] { spell(into); });
      into += ']';
    } else {
      into.append(literal()) += ';';
    }
    skip_spaces();
  }

  void spell_object(std::span<Value> names, std::string& into) const {
    std::string first, second;
    std::ranges::sort(
        names, [&](Value a, Value b) { return std::pair(decoded(a, first), a) < std::pair(decoded(b, second), b); });
    into += '{';
    for (const Value name : names) {
      Cursor member(text_, name);
      member.spell(into);
      member.take(":");
      member.skip_spaces();
      member.spell(into);
    }
    into += '}';
  }

 private:
  [[noreturn]] void fail() const {
    throw Error(ErrorKind::kInvalidArgument, "it is not JSON, at byte " + std::to_string(at_ + 1));
  }

  char peek() const { return at_ < text_.size() ? text_[at_] : '\0'; }

  bool take(std::string_view word) {
    if (!text_.substr(at_).starts_with(word)) return false;
    at_ += word.size();
    return true;
  }

  void skip_spaces() {
    while (peek() == ' ' || peek() == '\t' || peek() == '\r' || peek() == '\n') ++at_;
  }

  static void ignore_name(Value /*name*/) {}

  // The text of a string, which is put in `room` only if it has escapes.
  std::string_view decoded(Value value, std::string& room) const {
    Cursor plain(text_, value + 1);
    plain.skip_plain_characters();
    if (plain.peek() == '"') return text_.substr(value + 1, plain.at_ - value - 1);
    room.clear();
    Cursor(text_, value + 1).string(&room);
    return room;
  }

  // From after the opening bracket.
  void items(std::string_view closer, size_t depth, absl::FunctionRef<void()> read_item) {
    if (depth == kMaxJsonDepth) throw Error(ErrorKind::kLimit, "it is nested over the limit of 256 deep");
    skip_spaces();
    if (take(closer)) return;
    do {
      skip_spaces();
      read_item();
    } while (take(","));
    if (!take(closer)) fail();
  }

  std::string_view literal() {
    const size_t start = at_;
    if (!take("null") && !take("true") && !take("false") && !take("NaN") && !take("Infinity") && !take("-Infinity")) {
      take("-");
      if (!take("0")) digits();
      if (take(".")) digits();
      if (take("e") || take("E")) {
        if (!take("+")) take("-");
        digits();
      }
    }
    return text_.substr(start, at_ - start);
  }

  void digits() {
    if (!absl::ascii_isdigit(peek())) fail();
    while (absl::ascii_isdigit(peek())) ++at_;
  }

  // Up to a quote, a backslash or a control character.
  void skip_plain_characters() {
    using Lanes = uint8_t __attribute__((vector_size(16)));
    for (Lanes lanes; at_ + sizeof lanes <= text_.size(); at_ += sizeof lanes) {
      std::memcpy(&lanes, &text_[at_], sizeof lanes);
      const auto found = std::bit_cast<std::array<uint64_t, 2>>((lanes == '"') | (lanes == '\\') | (lanes < ' '));
      if ((found[0] | found[1]) != 0) break;
    }
    while (peek() != '"' && peek() != '\\' && static_cast<uint8_t>(peek()) >= ' ') ++at_;
  }

  // From after the backslash. Returns the character.
  uint32_t escape() {
    if (!take("u")) {
      const size_t which = std::string_view("\"\\/bfnrt").find(peek());
      if (which == std::string_view::npos) fail();
      ++at_;
      return "\"\\/\b\f\n\r\t"[which];
    }
    const uint32_t code = code_unit();
    if (const size_t before = at_; code >> 10 == 0xD800 >> 10 && take("\\u")) {
      const uint32_t low = code_unit();
      if (low >> 10 == 0xDC00 >> 10) return 0x10000 + ((code & 0x3FF) << 10) + (low & 0x3FF);
      at_ = before;
    }
    return code;
  }

  static void append_utf8(uint32_t code, std::string& into) {
    const int trailing = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    into += static_cast<char>(std::array{0x00, 0xC0, 0xE0, 0xF0}[trailing] | code >> 6 * trailing);
    for (int byte = trailing; byte-- > 0;) into += static_cast<char>(0x80 | (code >> 6 * byte & 0x3F));
  }

  uint32_t code_unit() {
    const std::string_view hex = text_.substr(at_, 4);
    uint32_t code = 0;
    if (std::from_chars(hex.data(), hex.data() + hex.size(), code, 16).ptr - hex.data() != 4) fail();
    at_ += 4;
    return code;
  }

  std::string_view text_;
  size_t at_;
};

JsonText::Value JsonText::parse(std::string_view text) {
  if (!simdjson::validate_utf8(text)) refuse("it is not JSON, since it is not UTF-8");
  text_ = text;
  outermost_names_.clear();
  return outermost_ = Cursor(text, 0).read_whole(outermost_names_);
}

void JsonText::for_each_member(Value value, const std::function<void(std::string_view, Value)>& visit) const {
  std::string name;
  const auto visit_member = [&](Value member) {
    name.clear();
    const Value inner = Cursor(text_, member).member_name(&name);
    visit(name, inner);
  };
  if (value == outermost_) {
    std::ranges::for_each(outermost_names_, visit_member);
  } else if (text_[value] == '{') {
    Cursor(text_, value).skip_value(0, visit_member);
  }
}

void JsonText::append_string(Value value, std::string& into) const { Cursor(text_, value + 1).string(&into); }

void JsonText::append_canonical(Value value, std::string& into) {
  Cursor cursor(text_, value);
  value == outermost_&& text_[value] == '{' ? cursor.spell_object(outermost_names_, into) : cursor.spell(into);
}

void JsonText::append_canonical_string(std::string_view text, std::string& into) {
  absl::StrAppend(&into, "s", text.size(), ":", text);
}

}  // namespace hopsum::dedup
