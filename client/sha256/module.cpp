#include "sha256/module.h"

#include <openssl/evp.h>

namespace hopsum {
namespace {

void check(bool has_worked) {
  if (!has_worked) throw Error(ErrorKind::kUnavailable, "OpenSSL cannot compute SHA-256");
}

class Sha256 : public SerialHash {
 public:
  Sha256() {
    static const EVP_MD* const function = EVP_MD_fetch(nullptr, "SHA256", nullptr);
    check(context_ && function != nullptr && EVP_DigestInit_ex(context_.get(), function, nullptr) == 1);
  }

  void on_bytes(ByteView bytes) override { check(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1); }

  Bytes finish() override {
    Bytes digest(EVP_MD_CTX_get_size(context_.get()));
    check(EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr) == 1);
    return digest;
  }

 private:
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

}  // namespace
}  // namespace hopsum

hopsum::SerialHash* hopsum_new_sha256() { return new hopsum::Sha256(); }
