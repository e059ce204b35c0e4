// Each value goes through float32, which holds the other two types exactly. No step branches, so the loops vectorize.
#include "manifest/float_cast.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <string>

#include "hopsum/error.h"

namespace hopsum {
namespace {

constexpr uint32_t kSign = 0x8000'0000, kInfinity = 0x7F80'0000;

// In each format, `widen` gives a float32's bits and `narrow` takes them. A magnitude of kOverflow or more rounds to
// infinity.
struct Float32 {
  using Bits = uint32_t;
  static constexpr uint32_t kOverflow = kInfinity;
  static uint32_t widen(uint32_t bits) { return bits; }
  static uint32_t narrow(uint32_t bits) { return bits; }
};

// Drops the lowest `count` bits, and rounds a tie to the even result.
uint32_t round_off(uint32_t bits, int count) { return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count; }

struct Bfloat16 {
  using Bits = uint16_t;
  static constexpr uint32_t kOverflow = 0x7F7F'8000;
  static uint32_t widen(uint32_t bits) { return bits << 16; }
  static uint32_t narrow(uint32_t bits) { return (bits & ~kSign) > kInfinity ? 0x7FC0 : round_off(bits, 16); }
};

struct Float16 {
  using Bits = uint16_t;
  static constexpr uint32_t kOverflow = std::bit_cast<uint32_t>(65520.0F);
  static constexpr uint32_t kLeastNormal = std::bit_cast<uint32_t>(0x1p-14F), kBiasChange = (127 - 15) << 23;

  static uint32_t widen(uint32_t bits) {
    const auto magnitude = static_cast<int32_t>(bits & 0x7FFF);
    const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    const uint32_t normal = (magnitude << 13) + (magnitude >= 0x7C00 ? 2 * kBiasChange : kBiasChange);
    return (bits << 16 & kSign) | (magnitude < 0x400 ? subnormal : normal);
  }

  static uint32_t narrow(uint32_t bits) {
    const uint32_t magnitude = bits & ~kSign;
    // A float32 near 0.5 has the spacing of float16's subnormals, so the addition does the rounding.
    const uint32_t subnormal =
        std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - std::bit_cast<uint32_t>(0.5F);
    const uint32_t normal = round_off(std::min(magnitude, kOverflow) - kBiasChange, 13);
    return (bits & kSign) >> 16 | (magnitude > kInfinity ? 0x7E00 : magnitude < kLeastNormal ? subnormal : normal);
  }
};

template <class Work>
bool with_format(FloatType type, Work work) {
  return type == FloatType::kFloat32   ? work(Float32())
         : type == FloatType::kFloat16 ? work(Float16())
                                       : work(Bfloat16());
}

template <class Format>
uint32_t load_as_float32(const uint8_t* value) {
  typename Format::Bits bits = 0;
  std::memcpy(&bits, value, sizeof bits);
  return Format::widen(bits);
}

template <class From, class To>
bool cast_all(ByteView values, uint8_t* results) {
  constexpr size_t kSize = sizeof(typename From::Bits);
  uint32_t overflows = 0;
  for (size_t index = 0; index < values.size() / kSize; ++index) {
    const uint32_t value = load_as_float32<From>(values.data() + index * kSize);
    overflows |= (value & ~kSign) - To::kOverflow < kInfinity - To::kOverflow ? 1 : 0;
    const auto result = static_cast<To::Bits>(To::narrow(value));
    std::memcpy(results + index * sizeof result, &result, sizeof result);
  }
  return overflows != 0;
}

bool cast_any(FloatType from, ByteView values, FloatType to, uint8_t* results) {
  return with_format(from, [&]<class From>(From) {
    return with_format(to, [&]<class To>(To) { return cast_all<From, To>(values, results); });
  });
}

#ifdef __x86_64__
[[gnu::flatten, gnu::target("avx2")]] bool cast_with_avx2(FloatType from, ByteView values, FloatType to,
                                                          uint8_t* results) {
  return cast_any(from, values, to, results);
}
#endif

}  // namespace

FloatType float_type_named(std::string_view name) {
  if (name == "F32") return FloatType::kFloat32;
  if (name == "BF16") return FloatType::kBfloat16;
  if (name == "F16") return FloatType::kFloat16;
  refuse("there is no cast from or to " + std::string(name));
}

bool cast_floats(FloatType from, ByteView values, FloatType to, uint8_t* results) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return cast_with_avx2(from, values, to, results);
#endif
  return cast_any(from, values, to, results);
}

bool is_nan(FloatType type, const uint8_t* value) {
  return with_format(type, [&]<class Format>(Format) { return (load_as_float32<Format>(value) & ~kSign) > kInfinity; });
}

}  // namespace hopsum
