// The format of `compress`: three bytes of header, and then LZW codes that grow from 9 bits. It has no end mark.
#include <algorithm>
#include <utility>
#include <vector>

#include "dedup/corpus/codec.h"
#include "hopsum/error.h"

namespace hopsum::dedup {
namespace {

class LzwCodec : public Codec {
 public:
  bool decode(ByteView& input, MutableBytes& output) override {
    while (true) {
      const size_t count = std::min(unwritten_.size(), output.size());
      std::copy_n(unwritten_.rbegin(), count, output.begin());
      unwritten_.resize(unwritten_.size() - count);
      output = output.subspan(count);
      if (!unwritten_.empty()) return false;
      for (; bit_count_ < width_ && !input.empty(); input = input.subspan(1), bit_count_ += 8)
        bits_ |= uint32_t{input[0]} << bit_count_;
      if (bit_count_ < width_) return max_width_ > 0;
      const uint32_t code = bits_ & ((1U << width_) - 1);
      bits_ >>= width_;
      bit_count_ -= width_;
      max_width_ == 0 ? take_header(code >> 16) : take_code(code);
    }
  }

 private:
  static constexpr uint32_t kHeaderWidth = 24, kClear = 256, kNone = UINT32_MAX;

  struct Entry {
    uint16_t prefix;
    uint8_t last;
  };

  [[noreturn]] static void fail() { throw Error(ErrorKind::kIo, "its LZW stream is damaged"); }

  void take_header(uint32_t flags) {
    max_width_ = flags & 0x1F;
    has_clear_code_ = (flags & 0x80) != 0;
    if (max_width_ < 9 || max_width_ > 16) fail();
    width_ = 9;
    table_.resize(has_clear_code_ ? 257 : 256);
  }

  // Codes come in groups of eight, and the rest of a group is padding when the width changes.
  void take_code(uint32_t code) {
    place_in_group_ = (place_in_group_ + 1) % 8;
    if (next_width_ == 0 && code == kClear && has_clear_code_) {
      table_.resize(257);
      previous_ = kNone;
      next_width_ = 9;
    } else if (next_width_ == 0) {
      expand(code);
      if (table_.size() == 1U << width_ && width_ < std::max(max_width_, 10U)) next_width_ = width_ + 1;
    }
    if (next_width_ != 0 && place_in_group_ == 0) width_ = std::exchange(next_width_, 0);
  }

  // A code may name the entry that it is about to add, which is the previous string and its first byte.
  void expand(uint32_t code) {
    const bool is_new = code == table_.size();
    if (code > table_.size() || (is_new && previous_ == kNone)) fail();
    if (is_new) unwritten_.push_back(first_byte_);
    uint32_t link = is_new ? previous_ : code;
    if (link >= table_.size()) fail();
    for (; link >= 256; link = table_[link].prefix) unwritten_.push_back(table_[link].last);
    unwritten_.push_back(first_byte_ = link);
    if (previous_ != kNone && table_.size() < 1U << max_width_)
      table_.push_back({static_cast<uint16_t>(previous_), first_byte_});
    previous_ = code;
  }

  std::vector<Entry> table_;
  Bytes unwritten_;  // last byte first
  uint32_t bits_ = 0, bit_count_ = 0, previous_ = kNone, place_in_group_ = 0;
  uint32_t width_ = kHeaderWidth, max_width_ = 0, next_width_ = 0;  // the last is set during padding
  uint8_t first_byte_ = 0;                                          // of the previous string
  bool has_clear_code_ = false;
};

}  // namespace

std::unique_ptr<Codec> make_lzw_codec() { return std::make_unique<LzwCodec>(); }

}  // namespace hopsum::dedup
