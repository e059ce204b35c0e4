#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <random>
#include <sstream>
#include <string>

#include "hopsum/hasher.h"

namespace hopsum::test {

using ::testing::HasSubstr;
using ::testing::Not;

inline constexpr size_t kKiB = 1024, kMiB = kKiB * kKiB;
inline constexpr std::span<const Algorithm> kTrees(kAlgorithms.data(), 3), kKeccakFunctions(kAlgorithms.data(), 5);

// The period is prime, so that swapped blocks, lanes or leaves change the digest.
Bytes pattern(size_t size);
Bytes random_bytes(size_t size, uint64_t seed = 1);
std::string hex(ByteView bytes);
Bytes from_hex(std::string_view text);

// By the plain reference.
Bytes expected_digest(ByteView message, const Parameters& parameters = {});

struct KnownAnswer {
  std::string line;
  Bytes message;
  Parameters parameters;
  Bytes output_end;

  bool matches(ByteView output) const;
};
std::vector<KnownAnswer> known_answers();

// The lines of a file in tests/data/, less comments.
std::vector<std::string> data_lines(const std::string& name);

// Where the programs are.
std::filesystem::path bin_directory();

// A folder that is removed with all in it.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  std::string path(const std::string& name = "") const { return name.empty() ? root_ : root_ / name; }

  // These make any missing folders, and return the path.
  std::string write(const std::string& name, ByteView content) const;
  std::string write(const std::string& name, std::string_view content) const { return write(name, bytes_of(content)); }
  std::string overwrite(const std::string& name, uint64_t offset, ByteView content) const;
  std::string read(const std::string& name) const;

 private:
  std::filesystem::path root_;
};

// Takes the start of a file, or all of it, out of the page cache; and counts the pages that are in it.
void evict(const std::string& path, size_t size = 0);
size_t cached_pages(const std::string& path);

inline auto fails_with(const std::string& words) { return ::testing::ThrowsMessage<Error>(HasSubstr(words)); }

}  // namespace hopsum::test
