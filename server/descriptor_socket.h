#pragma once

#include <thread>

#include "calls/call_table.h"
#include "token.h"

namespace hopsum::server {

// The side channel beside a Unix socket, over which clients pass open files. hash.proto gives its protocol.
class DescriptorSocket {
 public:
  static constexpr const char* kSuffix = ".fd";

  // Listens at `path`, open to its owner alone. Throws if it cannot.
  DescriptorSocket(std::string path, Context& context, const Token& token);
  DescriptorSocket(const DescriptorSocket&) = delete;
  DescriptorSocket& operator=(const DescriptorSocket&) = delete;
  ~DescriptorSocket();

 private:
  void accept_all();

  const std::string path_;
  Context& context_;
  const Token& token_;
  Descriptor listener_;
  std::jthread acceptor_;
};

}  // namespace hopsum::server
