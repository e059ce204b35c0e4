#include "dedup/corpus/json_tree.h"

#include <absl/container/inlined_vector.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <simdjson.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "hopsum/error.h"

namespace hopsum::dedup {

class JsonTree::Parser {
 public:
  Parser(std::string_view text, JsonTree& tree) : text_(text), nodes_(tree.nodes_), texts_(tree.texts_) {}

  void parse() {
    take("\xEF\xBB\xBF");  // as is left where files were joined
    value(0);
    if (at_ < text_.size()) fail();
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

  // With the spaces around it.
  void value(size_t depth) {
    skip_spaces();
    const size_t index = nodes_.size(), offset = texts_.size();
    nodes_.emplace_back();
    const Type type = take("\"")     ? string()
                      : take("{")    ? container(Type::kObject, "}", depth)
                      : take("[")    ? container(Type::kArray, "]", depth)
                      : take("null") ? Type::kNull
                                     : literal();
    nodes_[index] = {type, static_cast<uint32_t>(offset), static_cast<uint32_t>(texts_.size() - offset),
                     static_cast<Value>(nodes_.size())};
    skip_spaces();
  }

  Type container(Type type, std::string_view closer, size_t depth) {
    if (depth == kMaxJsonDepth) throw Error(ErrorKind::kLimit, "it is nested over the limit of 256 deep");
    skip_spaces();
    if (take(closer)) return type;
    do {
      if (type == Type::kObject) {
        skip_spaces();
        if (peek() != '"') fail();
        value(depth + 1);
        if (!take(":")) fail();
      }
      value(depth + 1);
    } while (take(","));
    if (!take(closer)) fail();
    return type;
  }

  Type literal() {
    const size_t start = at_;
    if (!take("true") && !take("false") && !take("NaN") && !take("Infinity") && !take("-Infinity")) {
      take("-");
      if (!take("0")) digits();
      if (take(".")) digits();
      if (take("e") || take("E")) {
        if (!take("+")) take("-");
        digits();
      }
    }
    texts_.append(text_, start, at_ - start);
    return Type::kLiteral;
  }

  void digits() {
    if (!absl::ascii_isdigit(peek())) fail();
    while (absl::ascii_isdigit(peek())) ++at_;
  }

  Type string() {
    while (true) {
      const size_t start = at_;
      skip_plain_characters();
      texts_.append(text_, start, at_ - start);
      if (take("\"")) return Type::kString;
      if (!take("\\")) fail();
      escape();
    }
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

  void escape() {
    if (!take("u")) {
      const size_t which = std::string_view("\"\\/bfnrt").find(peek());
      if (which == std::string_view::npos) fail();
      texts_ += "\"\\/\b\f\n\r\t"[which];
      ++at_;
      return;
    }
    uint32_t code = code_unit();
    if (const size_t before = at_; code >> 10 == 0xD800 >> 10 && take("\\u")) {
      const uint32_t low = code_unit();
      if (low >> 10 == 0xDC00 >> 10) {
        code = 0x10000 + ((code & 0x3FF) << 10) + (low & 0x3FF);
      } else {
        at_ = before;
      }
    }
    const int trailing = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    texts_ += static_cast<char>(std::array{0x00, 0xC0, 0xE0, 0xF0}[trailing] | code >> 6 * trailing);
    for (int byte = trailing; byte-- > 0;) texts_ += static_cast<char>(0x80 | (code >> 6 * byte & 0x3F));
  }

  uint32_t code_unit() {
    const std::string_view hex = text_.substr(at_, 4);
    uint32_t code = 0;
    if (std::from_chars(hex.data(), hex.data() + hex.size(), code, 16).ptr - hex.data() != 4) fail();
    at_ += 4;
    return code;
  }

  std::string_view text_;
  size_t at_ = 0;
  std::vector<Node>& nodes_;
  std::string& texts_;
};

void JsonTree::parse(std::string_view text) {
  if (!simdjson::validate_utf8(text)) throw Error(ErrorKind::kInvalidArgument, "it is not JSON, since it is not UTF-8");
  nodes_.clear();
  texts_.clear();
  Parser(text, *this).parse();
}

void JsonTree::append_canonical_string(std::string_view text, std::string& into) {
  absl::StrAppend(&into, "s", text.size(), ":", text);
}

void JsonTree::append_canonical(Value value, std::string& into) const {
  switch (type(value)) {
    case Type::kNull:
      into += "null;";
      break;
    case Type::kLiteral:
      into.append(text(value)) += ';';
      break;
    case Type::kString:
      append_canonical_string(text(value), into);
      break;
    case Type::kArray:
      into += '[';
      for (Value item = value + 1; item < after(value); item = after(item)) append_canonical(item, into);
      into += ']';
      break;
    case Type::kObject:
      absl::InlinedVector<Value, 16> names;
      for (Value name = value + 1; name < after(value); name = after(name + 1)) names.push_back(name);
      std::ranges::sort(names, {}, [&](Value name) { return std::pair(text(name), name); });
      into += '{';
      for (const Value name : names) {
        append_canonical(name, into);
        append_canonical(name + 1, into);
      }
      into += '}';
      break;
  }
}

}  // namespace hopsum::dedup
