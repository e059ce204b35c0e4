// Compiles fmt's one out-of-line function into hopsum, which then need not load fmt's shared library to start.
#undef FMT_SHARED
#define FMT_HEADER_ONLY
#include <fmt/format.h>

namespace {

[[gnu::used]] constexpr std::string (*kKeptFunction)(fmt::string_view, fmt::format_args) = fmt::vformat;

}  // namespace
