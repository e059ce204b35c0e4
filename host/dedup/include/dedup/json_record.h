#pragma once

#include <string>

namespace hopsum::dedup {

// A string that is the same for JSON texts that differ only in spacing, escapes or the order of keys. Numbers are
// compared as they are written, since rounding would make different ones equal. With a `field`, only that member of the
// outermost object counts. Throws with the cause if `text` is not JSON, or has no such member.
std::string canonical_record(std::string_view text, const std::string& field);

}  // namespace hopsum::dedup
