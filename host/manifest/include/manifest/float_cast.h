// Casts among the floating-point types that models are loaded in, as PyTorch and NumPy do.
#pragma once

#include <string_view>

#include "hopsum/bytes.h"

namespace hopsum {

enum class FloatType { kFloat32, kBfloat16, kFloat16 };

// By its name in a safetensors header. Throws for any other type.
FloatType float_type_named(std::string_view name);

inline size_t size_of(FloatType type) { return type == FloatType::kFloat32 ? 4 : 2; }

// Rounds to the nearest value, and a tie to the even one. Returns true if a finite value became infinite.
bool cast_floats(FloatType from, ByteView values, FloatType to, uint8_t* results);

bool is_nan(FloatType type, const uint8_t* value);

}  // namespace hopsum
