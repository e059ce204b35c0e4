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
  kTree,    // KangarooTwelve's: leaves hash in parallel; takes a customization
  kSponge,  // one serial sponge; takes a domain byte
  kKoala,   // keyed, and not built on Keccak: see hopsum/koala.h
};

struct Algorithm {
  uint8_t id;             // stable: used on the wire and in stored files
  std::string_view name;  // as on the command line
  std::string_view tag;   // as in a tagged manifest line
  Construction construction;
  uint32_t rate;  // bytes
  uint32_t rounds;
  uint32_t cv_size;  // bytes in a leaf's chaining value
  uint32_t default_length;
  bool has_hopmac;

  constexpr bool is_tree() const { return construction == Construction::kTree; }
  constexpr bool operator==(const Algorithm& other) const { return id == other.id; }
};

inline constexpr std::array<Algorithm, 6> kAlgorithms{{
    {1, "kt128", "KT128", Construction::kTree, 168, 12, 32, 32, true},
    {2, "kt256", "KT256", Construction::kTree, 136, 12, 64, 64, true},
    {3, "m14", "M14", Construction::kTree, 136, 14, 64, 64, false},
    {4, "turboshake128", "TurboSHAKE128", Construction::kSponge, 168, 12, 0, 32, false},
    {5, "turboshake256", "TurboSHAKE256", Construction::kSponge, 136, 12, 0, 64, false},
    {6, "koala", "Koala", Construction::kKoala, 0, 8, 0, 32, false},
}};

inline constexpr const Algorithm& kKt128 = kAlgorithms[0];
inline constexpr const Algorithm& kKt256 = kAlgorithms[1];
inline constexpr const Algorithm& kM14 = kAlgorithms[2];
inline constexpr const Algorithm& kTurboShake128 = kAlgorithms[3];
inline constexpr const Algorithm& kTurboShake256 = kAlgorithms[4];
inline constexpr const Algorithm& kKoala = kAlgorithms[5];

// Null if there is none. Names match in any case.
const Algorithm* find_algorithm(std::string_view name);
const Algorithm* find_algorithm(int id);

// Everything, other than the message, that decides a digest.
struct Parameters {
  Algorithm algorithm = kKt128;
  uint64_t length = algorithm.default_length;  // of the output, in bytes
  Bytes customization = {};                    // trees only
  std::optional<uint8_t> domain = {};          // sponges only: 0x01 to 0x7F, kDefaultDomain if not set

  // Throws unless these describe a Keccak function and a length of at least 1.
  void validate() const;
  bool operator==(const Parameters&) const = default;
};

}  // namespace hopsum
