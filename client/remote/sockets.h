// Works on a connection's socket behind gRPC's back. gRPC does not name it, so it is found by its peer.
#pragma once

#include <netdb.h>

#include "remote/connection.h"

namespace hopsum::remote {

// Of a HOST:PORT address, without brackets or a scheme of gRPC's such as "dns:///".
std::string host_of(const std::string& address);

// Null if the host has no address.
std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> resolve(const std::string& address);

// Enlarges a Unix socket's buffer, which by default holds only a fifth of a request. It must be connected already.
void widen_socket(const Connection& daemon);

// gRPC cannot end a call while a write is stuck in a full socket, which a frozen daemon never empties.
std::vector<int> full_sockets(const Connection& daemon);
void shut_full_sockets(const Connection& daemon);

}  // namespace hopsum::remote
