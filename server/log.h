#pragma once

#include <initializer_list>
#include <string>
#include <variant>

namespace hopsum::server {

enum class Level { kDebug, kInfo, kWarning, kError };

using LogField = std::pair<const char*, std::variant<std::string, int64_t, double>>;

// Sends this log and gRPC's to standard error, as one JSON object a line.
void start_log(const std::string& level);

// Never give it data, keys, tokens or the paths that clients name.
void log_event(Level level, const char* event, std::initializer_list<LogField> fields = {});

}  // namespace hopsum::server
