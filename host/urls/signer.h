#pragma once

#include "urls/aws_settings.h"
#include "urls/connection.h"

struct aws_credentials;
struct aws_credentials_provider;

namespace hopsum::urls {

// Signs requests to buckets, with the credentials that AWS's standard chain finds and renews. Thread-safe.
class Signer {
 public:
  // `tls` is called only if the credentials may have to be fetched.
  Signer(const AwsSettings& settings, const std::function<aws_tls_ctx*()>& tls);

  void sign(aws_http_message& request, const std::string& region, const Waiting& waiting);

 private:
  std::shared_ptr<const aws_credentials> credentials(const Waiting& waiting);

  std::shared_ptr<aws_credentials_provider> provider_;
  std::atomic<bool> has_had_credentials_ = false;
};

}  // namespace hopsum::urls
