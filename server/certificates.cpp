#include "certificates.h"

#include <grpcpp/security/tls_credentials_options.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include "support/address.h"

namespace hopsum::server {
namespace {

using grpc::experimental::InMemoryCertificateProvider;

template <class Object>
std::unique_ptr<Object, void (*)(Object*)> parse_pem(const std::string& text,
                                                     Object* (*read)(BIO*, Object**, pem_password_cb*, void*),
                                                     void (*release)(Object*)) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> input(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())),
                                                        BIO_free);
  char no_password = 0;  // or OpenSSL would ask for one on the terminal
  return {read(input.get(), nullptr, nullptr, &no_password), release};
}

void check_tls(const absl::Status& status) {
  if (!status.ok()) refuse("TLS: " + std::string(status.message()));
}

}  // namespace

Certificates::Certificates(const Settings& settings)
    : settings_(settings), provider_(std::make_shared<InMemoryCertificateProvider>()) {
  reload();
}

std::shared_ptr<grpc::ServerCredentials> Certificates::credentials() const {
  if (settings_.tls_cert.empty()) return grpc::InsecureServerCredentials();
  grpc::experimental::TlsServerCredentialsOptions options =
      *grpc::experimental::TlsServerCredentialsOptions::Create(provider_);
  if (!settings_.tls_client_ca.empty()) {
    options.set_root_certificate_provider(provider_);
    options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return grpc::experimental::TlsServerCredentials(options);
}

bool Certificates::reload() {
  Texts texts{read_pem(settings_.tls_cert), read_pem(settings_.tls_key), read_pem(settings_.tls_client_ca)};
  if (texts == in_use_) return false;
  check(texts);
  give(texts, *provider_);
  in_use_ = std::move(texts);
  return true;
}

void Certificates::give(const Texts& texts, InMemoryCertificateProvider& provider) const {
  if (!settings_.tls_client_ca.empty()) check_tls(provider.UpdateRoot(texts.client_authority));
  check_tls(provider.UpdateIdentityKeyCertPair(
      std::vector{grpc::experimental::IdentityKeyOrSignerCertPair{texts.key, texts.chain}}));
}

void Certificates::check(const Texts& texts) const {
  InMemoryCertificateProvider trial;
  check_tls(trial.UpdateRoot(texts.chain));  // validation fails with no authority, and there may be none
  give(texts, trial);
  check_tls(trial.ValidateCredentials());

  // gRPC does not check that the key is the certificate's.
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  const bool fits =
      SSL_CTX_use_certificate(context.get(), parse_pem(texts.chain, PEM_read_bio_X509, X509_free).get()) == 1 &&
      SSL_CTX_use_PrivateKey(context.get(), parse_pem(texts.key, PEM_read_bio_PrivateKey, EVP_PKEY_free).get()) == 1 &&
      SSL_CTX_check_private_key(context.get()) == 1;
  ERR_clear_error();
  if (!fits) refuse("TLS: " + settings_.tls_key + " is not the key of " + settings_.tls_cert);
}

}  // namespace hopsum::server
