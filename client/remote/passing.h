// Hands an open file to a daemon on this machine.
#pragma once

#include "remote/connection.h"

namespace hopsum::remote {

// Where the daemon that announces this suffix takes descriptors, or nothing if this process cannot trust or reach that.
std::string find_descriptor_socket(const Connection& daemon, const std::string& suffix);

// The daemon holds as many descriptors as it may.
struct NoRoomForFile : Error {
  using Error::Error;
};

// It is good for as long as this lives.
struct Ticket {
  Descriptor connection;
  std::string bytes;

  static Ticket for_file(const Connection& daemon, int descriptor);
};

}  // namespace hopsum::remote
