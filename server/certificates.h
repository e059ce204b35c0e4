#pragma once

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/security/tls_certificate_provider.h>

#include "settings.h"

namespace hopsum::server {

// The daemon's TLS files, if it has any. gRPC's own watcher would take a bad file and then fail every handshake.
class Certificates {
 public:
  // Throws if the files are bad.
  explicit Certificates(const Settings& settings);

  std::shared_ptr<grpc::ServerCredentials> credentials() const;

  // Returns whether the files have changed. If they are bad, it throws and keeps the old ones.
  bool reload();

 private:
  struct Texts {
    std::string chain, key, client_authority;

    bool operator==(const Texts&) const = default;
  };

  void give(const Texts& texts, grpc::experimental::InMemoryCertificateProvider& provider) const;
  void check(const Texts& texts) const;

  const Settings& settings_;
  const std::shared_ptr<grpc::experimental::InMemoryCertificateProvider> provider_;
  Texts in_use_;
};

}  // namespace hopsum::server
