#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace hopsum::dedup {

inline constexpr size_t kMaxJsonDepth = 256;

// JSON as Python writes it, with NaN, Infinity, numbers of any size and lone surrogates. Numbers stay as they are
// written, since rounding would make different ones equal.
class JsonTree {
 public:
  // kLiteral is a number, true or false.
  enum class Type : uint8_t { kNull, kLiteral, kString, kArray, kObject };

  // Values are numbered in the order of the text, from 0 for the outermost. A member is a string and then its value.
  using Value = uint32_t;

  // Throws with the cause if `text`, which is under 4 GiB, is not such JSON.
  void parse(std::string_view text);

  Type type(Value value) const { return nodes_[value].type; }
  Value after(Value value) const { return nodes_[value].after; }  // and all that it holds

  // Of a literal or a string. A lone surrogate has the three bytes that UTF-8 would give it.
  std::string_view text(Value value) const { return {&texts_[nodes_[value].offset], nodes_[value].size}; }

  // The same for values that differ only in spacing, escapes or the order of keys; docs/formats.md defines it.
  void append_canonical(Value value, std::string& into) const;
  static void append_canonical_string(std::string_view text, std::string& into);

 private:
  struct Node {
    Type type;
    uint32_t offset, size;
    Value after;
  };
  class Parser;

  std::vector<Node> nodes_;
  std::string texts_;
};

}  // namespace hopsum::dedup
