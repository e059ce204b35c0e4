#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "hopsum/bytes.h"

namespace hopsum {

inline constexpr size_t kChunkSize = 8192;
inline constexpr uint8_t kDefaultDomain = 0x1F;

enum class Construction {
  kTree,      // KangarooTwelve's: leaves hash in parallel; takes a customization
  kSponge,    // one serial sponge; takes a domain byte
  kKoala,     // keyed, and not built on Keccak: see hopsum/koala.h
  kChecksum,  // MD5, SHA-1 and SHA-2: one serial chain of blocks
  kSha3,      // one serial sponge, with a fixed domain and length
  kSeveral,   // other functions, computed from one read: see `several_of`
};

struct Algorithm {
  uint8_t id;             // stable: used on the wire and in stored files
  std::string_view name;  // as on the command line
  std::string_view tag;   // as in a tagged manifest line
  Construction construction;
  uint32_t rate;  // the bytes in a block
  uint32_t rounds;
  uint32_t cv_size;  // bytes in a leaf's chaining value
  uint32_t default_length;
  bool has_hopmac;
  bool has_collisions = false;  // anyone can make two messages with one digest
  uint16_t members = 0;         // of several: a bit for each one's id

  constexpr bool is_tree() const { return construction == Construction::kTree; }
  constexpr bool is_sponge() const {
    return construction == Construction::kSponge || construction == Construction::kSha3;
  }
  constexpr bool runs_on_gpus() const { return is_tree() || construction == Construction::kSponge; }
  constexpr bool has_fixed_length() const { return !runs_on_gpus(); }
  constexpr bool operator==(const Algorithm& other) const { return id == other.id && members == other.members; }
};

inline constexpr std::array<Algorithm, 11> kAlgorithms{{
    {1, "kt128", "KT128", Construction::kTree, 168, 12, 32, 32, true},
    {2, "kt256", "KT256", Construction::kTree, 136, 12, 64, 64, true},
    {3, "m14", "M14", Construction::kTree, 136, 14, 64, 64, false},
    {4, "turboshake128", "TurboSHAKE128", Construction::kSponge, 168, 12, 0, 32, false},
    {5, "turboshake256", "TurboSHAKE256", Construction::kSponge, 136, 12, 0, 64, false},
    {6, "koala", "Koala", Construction::kKoala, 0, 8, 0, 32, false},
    {7, "md5", "MD5", Construction::kChecksum, 64, 0, 0, 16, false, true},
    {8, "sha1", "SHA1", Construction::kChecksum, 64, 0, 0, 20, false, true},
    {9, "sha256", "SHA256", Construction::kChecksum, 64, 0, 0, 32, false},
    {10, "sha512", "SHA512", Construction::kChecksum, 128, 0, 0, 64, false},
    {11, "sha3-256", "SHA3-256", Construction::kSha3, 136, 24, 0, 32, false},
}};

inline constexpr const Algorithm& kKt128 = kAlgorithms[0];
inline constexpr const Algorithm& kKt256 = kAlgorithms[1];
inline constexpr const Algorithm& kM14 = kAlgorithms[2];
inline constexpr const Algorithm& kTurboShake128 = kAlgorithms[3];
inline constexpr const Algorithm& kTurboShake256 = kAlgorithms[4];
inline constexpr const Algorithm& kKoala = kAlgorithms[5];
inline constexpr const Algorithm& kMd5 = kAlgorithms[6];
inline constexpr const Algorithm& kSha1 = kAlgorithms[7];
inline constexpr const Algorithm& kSha256 = kAlgorithms[8];
inline constexpr const Algorithm& kSha512 = kAlgorithms[9];
inline constexpr const Algorithm& kSha3Of256Bits = kAlgorithms[10];

// Null if there is none. Names match in any case, and also as SHA-256 or SHA2-256.
const Algorithm* find_algorithm(std::string_view name);
const Algorithm* find_algorithm(int id);

// One algorithm that computes all of these from one read, or that one itself if they are all the same.
Algorithm several_of(std::span<const Algorithm> algorithms);

// Where each function's digest lies in the output of `several_of`. A function whose output has no fixed length gives 64
// bytes, and any shorter digest is the start of those. Any other algorithm is its own one member.
inline constexpr size_t kLengthAmongSeveral = 64;
struct OutputPart {
  const Algorithm& algorithm;
  size_t offset, length;
};
std::vector<OutputPart> members_of(const Algorithm& algorithm);

// Everything, other than the message, that decides a digest.
struct Parameters {
  Algorithm algorithm = kKt128;
  uint64_t length = algorithm.default_length;  // of the output, in bytes
  Bytes customization = {};                    // trees only
  std::optional<uint8_t> domain = {};          // sponges only: 0x01 to 0x7F, kDefaultDomain if not set

  // Throws unless these describe an unkeyed function, and a length that it can give.
  void validate() const;
  bool operator==(const Parameters&) const = default;
};

}  // namespace hopsum
