#include "hopsum/algorithm.h"

#include <algorithm>
#include <cctype>
#include <string>

#include "core/encoding.h"

namespace hopsum {

const Algorithm* find_algorithm(std::string_view name) {
  std::string plain(name);
  for (char& letter : plain) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (plain.starts_with("sha-") || plain.starts_with("sha2-")) plain.replace(0, plain.find('-') + 1, "sha");
  const auto* found = std::ranges::find(kAlgorithms, plain, &Algorithm::name);
  return found == kAlgorithms.end() ? nullptr : found;
}

const Algorithm* find_algorithm(int id) {
  const auto* found = std::ranges::find(kAlgorithms, id, &Algorithm::id);
  return found == kAlgorithms.end() ? nullptr : found;
}

Algorithm several_of(std::span<const Algorithm> algorithms) {
  if (algorithms.empty()) refuse("no algorithm is named");
  if (std::ranges::count(algorithms, algorithms[0]) == std::ssize(algorithms)) return algorithms[0];
  Algorithm several{0, "several", "A mix of functions", Construction::kSeveral, 128, 0, 0, 0, false};
  for (const Algorithm& algorithm : algorithms) {
    check_ending(algorithm, {}, {});
    several.members |= algorithm.members != 0 ? algorithm.members : 1U << algorithm.id;
  }
  for (const OutputPart& part : members_of(several)) several.default_length += part.length;
  return several;
}

std::vector<OutputPart> members_of(const Algorithm& algorithm) {
  if (algorithm.construction != Construction::kSeveral)
    return {{*find_algorithm(algorithm.id), 0, algorithm.default_length}};
  std::vector<OutputPart> parts;
  for (size_t offset = 0; const Algorithm& member : kAlgorithms) {
    if ((algorithm.members >> member.id & 1) == 0) continue;
    parts.push_back({member, offset, member.has_fixed_length() ? member.default_length : kLengthAmongSeveral});
    offset += parts.back().length;
  }
  return parts;
}

void Parameters::validate() const {
  check_ending(algorithm, customization, domain);
  if (length == 0) throw Error(ErrorKind::kInvalidArgument, "the output length must be at least 1 byte");
  if (algorithm.has_fixed_length() && length != algorithm.default_length)
    refuse(std::string(algorithm.tag) + " has only one length, of " + std::to_string(algorithm.default_length) +
           " bytes");
}

void check_ending(const Algorithm& algorithm, ByteView customization, std::optional<uint8_t> domain) {
  const auto refuse = [&](const char* why) {
    throw Error(ErrorKind::kInvalidArgument, std::string(algorithm.tag) + why);
  };
  if (algorithm.construction == Construction::kKoala) refuse(" needs a key, and is no collision-resistant hash");
  if (!algorithm.is_tree() && !customization.empty()) refuse(" takes no customization");
  if (algorithm.construction != Construction::kSponge && domain) refuse(" takes no domain byte");
  if (domain && (*domain < 0x01 || *domain > 0x7F)) refuse(" takes a domain byte from 01 to 7F");
}

}  // namespace hopsum
