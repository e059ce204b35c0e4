#include "hopsum/algorithm.h"

#include <algorithm>
#include <cctype>
#include <string>

#include "core/encoding.h"

namespace hopsum {

const Algorithm* find_algorithm(std::string_view name) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  for (const Algorithm& algorithm : kAlgorithms) {
    if (std::ranges::equal(name, algorithm.name, {}, lower)) return &algorithm;
  }
  return nullptr;
}

const Algorithm* find_algorithm(int id) {
  const auto* found = std::ranges::find(kAlgorithms, id, &Algorithm::id);
  return found == kAlgorithms.end() ? nullptr : found;
}

void Parameters::validate() const {
  check_ending(algorithm, customization, domain);
  if (length == 0) throw Error(ErrorKind::kInvalidArgument, "the output length must be at least 1 byte");
}

void check_ending(const Algorithm& algorithm, ByteView customization, std::optional<uint8_t> domain) {
  const auto refuse = [&](const char* why) {
    throw Error(ErrorKind::kInvalidArgument, std::string(algorithm.tag) + why);
  };
  if (algorithm.construction == Construction::kKoala) refuse(" needs a key, and is no collision-resistant hash");
  if (!algorithm.is_tree() && !customization.empty()) refuse(" takes no customization");
  if (algorithm.is_tree() && domain) refuse(" takes no domain byte");
  if (domain && (*domain < 0x01 || *domain > 0x7F)) refuse(" takes a domain byte from 01 to 7F");
}

}  // namespace hopsum
