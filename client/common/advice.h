#pragma once

#include "hopsum/error.h"

namespace hopsum::cli {

// The library's message, and then which of the program's options is the remedy that it names.
std::string with_advice(std::string_view message, std::string_view remedy);
inline std::string with_advice(const Error& error) { return with_advice(error.what(), error.remedy()); }

}  // namespace hopsum::cli
