// What all users of AWS's C libraries share.
#pragma once

#include <aws/common/byte_buf.h>
#include <aws/http/proxy.h>

#include <memory>
#include <string>
#include <vector>

#include "hopsum/error.h"

struct aws_client_bootstrap;
struct aws_tls_ctx;

namespace hopsum::urls {

inline aws_byte_cursor cursor_of(std::string_view text) { return aws_byte_cursor_from_array(text.data(), text.size()); }
inline std::string_view text_of(aws_byte_cursor text) { return {reinterpret_cast<const char*>(text.ptr), text.len}; }

// `what` failed, for the reason that the library last gave on this thread.
Error library_error(const std::string& what, ErrorKind kind = ErrorKind::kIo);

// Throws if the library made nothing.
template <class Object>
std::shared_ptr<Object> owned(Object* made, auto release, const char* what = "a request cannot be made") {
  if (made == nullptr) throw library_error(what);
  return {made, release};
}

// The threads that move bytes. They start on first use, and again in a forked child. No other call to the libraries may
// come before the first of these.
aws_client_bootstrap* event_loops();

// As http_proxy, https_proxy and no_proxy say, in either case.
inline constexpr proxy_env_var_settings kProxyOfEnvironment{AWS_HPEV_ENABLE, AWS_HPCT_HTTP_LEGACY, nullptr};

// It trusts the authorities in this file, or else those of SSL_CERT_FILE and SSL_CERT_DIR, or else the system's.
std::shared_ptr<aws_tls_ctx> make_tls_context(const std::string& authorities);

// The host's addresses, or none if they cannot be had.
std::vector<std::string> look_up(const std::string& host);

// Empty if it is not set.
std::string environment_variable(const char* name);

}  // namespace hopsum::urls
