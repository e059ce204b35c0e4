#include "urls/signer.h"

#include <aws/auth/credentials.h>
#include <aws/auth/signable.h>
#include <aws/auth/signing.h>
#include <aws/auth/signing_result.h>

#include <future>

#include "hopsum/remedies.h"

namespace hopsum::urls {
namespace {

// The library's own chain leaves single sign-on out.
aws_credentials_provider* new_sso_provider(aws_tls_ctx* tls) {
  constexpr uint64_t kRefreshMilliseconds = uint64_t{15} * 60 * 1000;
  aws_credentials_provider_sso_options sso{};
  sso.bootstrap = event_loops();
  sso.tls_ctx = tls;
  sso.proxy_ev_settings = &kProxyOfEnvironment;
  const auto source = owned(aws_credentials_provider_new_sso(aws_default_allocator(), &sso),
                            aws_credentials_provider_release, "the profile's single sign-on cannot be used");
  aws_credentials_provider_cached_options cached{};
  cached.source = source.get();
  cached.refresh_time_in_milliseconds = kRefreshMilliseconds;
  return aws_credentials_provider_new_cached(aws_default_allocator(), &cached);
}

aws_credentials_provider* new_provider(const AwsSettings& settings, const std::function<aws_tls_ctx*()>& tls) {
  if (!environment_variable("AWS_ACCESS_KEY_ID").empty()) {
    const aws_credentials_provider_environment_options environment{};
    return aws_credentials_provider_new_environment(aws_default_allocator(), &environment);
  }
  if (settings.uses_sso) return new_sso_provider(tls());
  aws_credentials_provider_chain_default_options chain{};
  chain.bootstrap = event_loops();
  chain.tls_ctx = tls();
  chain.proxy_ev_settings = &kProxyOfEnvironment;
  return aws_credentials_provider_new_chain_default(aws_default_allocator(), &chain);
}

}  // namespace

Signer::Signer(const AwsSettings& settings, const std::function<aws_tls_ctx*()>& tls)
    : provider_(
          owned(new_provider(settings, tls), aws_credentials_provider_release, "AWS's credentials cannot be read")) {}

std::shared_ptr<const aws_credentials> Signer::credentials(const Waiting& waiting) {
  using Promise = std::promise<std::shared_ptr<const aws_credentials>>;
  const auto on_found = [](aws_credentials* found, int /*error*/, void* user_data) {
    if (found != nullptr) aws_credentials_acquire(found);
    std::unique_ptr<Promise>(static_cast<Promise*>(user_data))->set_value({found, aws_credentials_release});
  };
  auto* const promise = new Promise;  // it may outlive a wait that is cancelled
  auto future = promise->get_future();
  if (aws_credentials_provider_get_credentials(provider_.get(), on_found, promise) != 0) on_found(nullptr, 0, promise);
  while (future.wait_for(Waiting::kStep) != std::future_status::ready) waiting.check_wanted();
  std::shared_ptr<const aws_credentials> found = future.get();
  if (!found && has_had_credentials_) throw Transient("the AWS credentials cannot be renewed");
  if (!found) {
    throw Error(
        ErrorKind::kUnavailable,
        "no AWS credentials were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or log in",
        remedy::kNoSignRequest);
  }
  has_had_credentials_ = true;
  return found;
}

void Signer::sign(aws_http_message& request, const std::string& region, const Waiting& waiting) {
  const std::shared_ptr<const aws_credentials> keys = credentials(waiting);
  // Its flags stay clear, since S3 signs a path exactly as it is sent.
  aws_signing_config_aws config{};  // NOLINT(bugprone-invalid-enum-default-initialization): the next line sets it
  config.config_type = AWS_SIGNING_CONFIG_AWS;
  config.algorithm = AWS_SIGNING_ALGORITHM_V4;
  config.signature_type = AWS_ST_HTTP_REQUEST_HEADERS;
  config.region = cursor_of(region);
  config.service = cursor_of("s3");
  config.signed_body_value = g_aws_signed_body_value_empty_sha256;
  config.signed_body_header = AWS_SBHT_X_AMZ_CONTENT_SHA256;
  config.credentials = keys.get();
  aws_date_time_init_now(&config.date);

  // Given credentials, the library calls back at once.
  const auto on_signed = [](aws_signing_result* result, int /*error*/, void* message) {
    if (result != nullptr)
      aws_apply_signing_result_to_http_request(static_cast<aws_http_message*>(message), aws_default_allocator(),
                                               result);
  };
  const auto signable = owned(aws_signable_new_http_request(aws_default_allocator(), &request), aws_signable_destroy);
  aws_sign_request_aws(aws_default_allocator(), signable.get(), reinterpret_cast<aws_signing_config_base*>(&config),
                       on_signed, &request);
  if (!aws_http_headers_has(aws_http_message_get_headers(&request), cursor_of("authorization")))
    throw library_error("the request cannot be signed");
}

}  // namespace hopsum::urls
