// What an object store recorded of each object's content when it was uploaded.
#pragma once

#include <string>
#include <vector>

#include "hopsum/algorithm.h"

namespace hopsum {

// A cyclic redundancy check. That of no bytes is 0.
struct Crc {
  size_t length;  // in bytes, with the highest first
  uint64_t (*extend)(uint64_t crc, ByteView more);
  uint64_t (*join)(uint64_t first, uint64_t second, uint64_t second_size);
};

struct ChecksumFunction {
  const Crc* crc = nullptr;
  Algorithm algorithm = kMd5;  // unless it is a CRC

  bool is(const Algorithm& other) const { return crc == nullptr && algorithm == other; }
  bool has_collisions() const { return crc != nullptr || algorithm.has_collisions; }
  bool operator==(const ChecksumFunction&) const = default;
};

struct StoredChecksum {
  ChecksumFunction function;
  Bytes value;         // of the function's length
  uint64_t parts = 0;  // if there are any, the value is the checksum of their checksums

  // If not, the value may be something else, as an ETag may. Other content is then not proved by another value.
  bool is_certain = false;
};

struct StoredObject {
  uint64_t size = 0;
  std::string version = {};
  std::vector<StoredChecksum> checksums = {};  // with the one to prefer first
};

// Any number of threads may ask at once. Each call waits for the store's answer, and throws if there is none.
class StoredChecksums {
 public:
  virtual ~StoredChecksums() = default;

  virtual StoredObject describe(const std::string& path) = 0;

  // Parts are numbered from 1. Throws if the object is no longer the one described.
  virtual uint64_t part_size(const std::string& path, const StoredObject& object, uint64_t number) = 0;
};

}  // namespace hopsum
