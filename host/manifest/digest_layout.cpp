#include "manifest/digest_layout.h"

#include <algorithm>

#include "support/records.h"

namespace hopsum {

Bytes claim_of(const ListedFile& file) {
  Packer claim;
  for (const ListedDigest& each : file.digests) claim.raw(each.digest);
  if (file.size) claim.number(*file.size);
  return std::move(claim.bytes);
}

Bytes DigestLayout::claim_met_by(ByteView output, uint64_t size) const {
  Packer claim;
  for (const OutputPart& part : parts) claim.raw(output.subspan(part.offset, part.length));
  if (has_size) claim.number(size);
  return std::move(claim.bytes);
}

uint32_t DigestLayouts::number_of(const ListedFile& file) {
  key_ = file.size ? "+" : "-";
  for (const ListedDigest& each : file.digests)
    key_.append(each.tag).append(" ").append(std::to_string(each.digest.size())) += '\n';
  const auto [known, is_new] = numbers_.try_emplace(key_, layouts_.size());
  if (is_new) layouts_.emplace_back(file, std::nullopt);
  return known->second;
}

const DigestLayout& DigestLayouts::operator[](uint32_t number) {
  auto& [file, layout] = layouts_[number];
  return layout ? *layout : layout.emplace(work_out(file));
}

// If the caller has chosen a function, one digest must be of that. The others must match too.
DigestLayout DigestLayouts::work_out(const ListedFile& file) {
  const auto is_asked = [&](const ListedDigest& each) {
    return each.tag.empty() || algorithm_of_tag(each.tag) == policy_.asked_algorithm();
  };
  const bool has_asked = policy_.is_plain() && policy_.asked_algorithm() && std::ranges::any_of(file.digests, is_asked);
  DigestLayout layout{.function = nullptr, .has_size = file.size.has_value()};
  std::vector<Algorithm> algorithms;
  for (const ListedDigest& each : file.digests) {
    if (has_asked && !is_asked(each)) {
      check_digest_size(each.digest.size(), algorithms.emplace_back(algorithm_of_tag(each.tag)), {}, true);
    } else {
      layout.function = policy_.function_for(each.tag, each.digest.size());
      algorithms.push_back(layout.function->parameters().algorithm);
    }
  }
  if (adds_kt128_) algorithms.push_back(kKt128);
  if (algorithms.size() > 1) {
    const auto is_long = [](const ListedDigest& each) { return each.digest.size() > kLengthAmongSeveral; };
    if (!policy_.is_plain() || std::ranges::any_of(file.digests, is_long))
      refuse(
          "a digest with a key, a customization, a domain byte or a length of its own is not computed together with "
          "others");
    const Algorithm together = several_of(algorithms);
    layout.function = std::make_shared<const HashFunction>(
        Parameters{together, together.has_fixed_length() ? together.default_length : kLengthAmongSeveral});
  }
  const std::vector<OutputPart> members = members_of(layout.function->parameters().algorithm);
  const auto member_for = [&](const Algorithm& algorithm) {
    return std::ranges::find(members, algorithm, [](const OutputPart& part) { return part.algorithm; });
  };
  for (size_t index = 0; index < file.digests.size(); ++index) {
    const OutputPart& member = *member_for(algorithms[index]);
    layout.parts.push_back({member.algorithm, member.offset, file.digests[index].digest.size()});
  }
  if (adds_kt128_) layout.kt128_offset = member_for(kKt128)->offset;
  return layout;
}

}  // namespace hopsum
