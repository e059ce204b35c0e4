// Hands an open file to a daemon on this machine.
#pragma once

#include "remote/connection.h"

namespace hopsum::remote {

// The path of the daemon's socket for descriptors. It is empty if this process cannot reach or trust that socket.
std::string find_descriptor_socket(const Connection& daemon, const std::string& suffix);

// The daemon holds as many descriptors as it may.
struct NoRoomForFile : Error {
  using Error::Error;
};

// Names a passed file in one MapFile call. The daemon forgets it when the connection closes.
struct Ticket {
  Descriptor connection;
  std::string bytes;

  static Ticket for_file(const Connection& daemon, int descriptor);
};

}  // namespace hopsum::remote
