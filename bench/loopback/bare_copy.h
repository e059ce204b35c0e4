// The upper limit on the speed of sending a file: it is read, sent and received, but not hashed.
#pragma once

#include <openssl/bio.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hopsum/source.h"

namespace hopsum::bench {

struct Certificate {
  std::string path, key_path;
};

// Connections over loopback TCP, both of whose ends are in this process.
class BareCopy {
 public:
  // With a certificate, they speak TLS.
  BareCopy(unsigned connections, const std::optional<Certificate>& certificate);

  // Each connection takes an equal share, `piece_size` bytes at a time.
  void copy(const Range& file, size_t piece_size) const;

 private:
  using End = std::unique_ptr<BIO, decltype(&BIO_free_all)>;
  struct Link {
    End sender, receiver;
  };

  std::vector<Link> links_;
};

// A port on 127.0.0.1 that was free a moment ago.
int free_port();

}  // namespace hopsum::bench
