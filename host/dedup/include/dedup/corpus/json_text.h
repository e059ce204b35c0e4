#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace hopsum::dedup {

inline constexpr size_t kMaxJsonDepth = 256;

// JSON as Python writes it, with NaN, Infinity, numbers of any size and lone surrogates. Numbers stay as they are
// written, since rounding would make different ones equal.
//
// It builds no tree, which could take many times the text's size. It reads a value again whenever it is asked for it.
class JsonText {
 public:
  using Value = uint32_t;  // where it starts in the text

  // Returns the outermost value. Throws with the cause if `text`, which is under 4 GiB, is not such JSON.
  Value parse(std::string_view text);

  bool is_string(Value value) const { return text_[value] == '"'; }
  bool is_null_or_nan(Value value) const { return text_[value] == 'n' || text_[value] == 'N'; }

  // Only an object has members.
  void for_each_member(Value value, const std::function<void(std::string_view name, Value)>& visit) const;

  // A lone surrogate gets the three bytes that UTF-8 would give it.
  void append_string(Value value, std::string& into) const;

  // The same for values that differ only in spacing, escapes or the order of keys; docs/formats.md defines it.
  void append_canonical(Value value, std::string& into);
  static void append_canonical_string(std::string_view text, std::string& into);

 private:
  class Cursor;

  std::string_view text_;
  Value outermost_ = 0;
  std::vector<Value> outermost_names_;  // of its members
};

}  // namespace hopsum::dedup
