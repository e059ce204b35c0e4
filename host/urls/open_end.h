// A body that has no length and no chunks ends with its connection (RFC 9112, section 6.3). AWS's library takes such a
// body for an empty one, so it has to be told of a length that is never reached.
#pragma once

#include <string_view>

struct aws_http_connection;

namespace hopsum::urls {

inline constexpr std::string_view kEndlessLength = "9223372036854775807";

// Adds that Content-Length to the first reply. It is to be called on the connection's event loop.
void add_endless_length(aws_http_connection& connection);

}  // namespace hopsum::urls
