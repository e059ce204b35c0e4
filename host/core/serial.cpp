#include "core/serial.h"

#include "core/batch_plan.h"

namespace hopsum {
namespace {

// A part's states and padding stay in the first-level cache.
constexpr size_t kPartMessages = 128;

}  // namespace

size_t lanes_of(const CpuKernel& kernel, const Algorithm& algorithm) {
  if (algorithm.construction == Construction::kChecksum) return lanes_of(*kernel.checksums, checksum_of(algorithm));
  size_t lanes = kernel.wide.lanes;
  if (algorithm.construction != Construction::kSeveral) return lanes;
  for (const auto& [member, offset, length] : members_of(algorithm)) lanes = std::max(lanes, lanes_of(kernel, member));
  return lanes;
}

void absorb_runs(const CpuKernel& kernel, const Algorithm& algorithm, std::span<LaneRun> runs) {
  if (algorithm.construction == Construction::kChecksum)
    return compress(*kernel.checksums, checksum_of(algorithm), runs);
  for (const LaneFunctions* code : {&kernel.wide, &kernel.single}) {
    const LaneShape shape{code->lanes, 25, algorithm.rate, code == &kernel.wide ? 2U : 1U};
    run_in_lanes<uint64_t>(runs, shape, [&](uint64_t* states, const uint8_t* const* inputs, size_t blocks) {
      code->absorb(states, algorithm.rate, algorithm.rounds, inputs, blocks, kPrefetchDistance);
    });
  }
}

void hash_checksum_batch(const CpuKernel& kernel, const Algorithm& algorithm, std::span<const ByteView> messages,
                         uint8_t* digests) {
  const checksums::Function function = checksum_of(algorithm);
  const size_t length = algorithm.default_length;
  std::array<LaneRun, kPartMessages> runs;
  std::array<checksums::LastBlocks, kPartMessages> last_blocks;
  for (size_t count = 0; !messages.empty(); messages = messages.subspan(count), digests += count * length) {
    count = std::min(messages.size(), kPartMessages);
    // Each state is kept where its digest will be, since the two have one size.
    for (size_t index = 0; index < count; ++index) {
      const ByteView message = messages[index], whole = message.first(message.size() - message.size() % algorithm.rate);
      runs[index] = {digests + index * length, whole,
                     pad(function, message.data() + whole.size(), message.size(), last_blocks[index])};
      start(function, runs[index].state);
    }
    // The longest go first, so that the lanes end together.
    const auto size = [](const LaneRun& run) { return run.blocks.size(); };
    const std::span<LaneRun> part = std::span(runs).first(count);
    if (!std::ranges::is_sorted(part, std::greater{}, size)) std::ranges::sort(part, std::greater{}, size);
    compress(*kernel.checksums, function, part);
    for (const LaneRun& run : part) write_digest(function, run.state, static_cast<uint8_t*>(run.state));
  }
}

void hash_batch_with_each(const CpuKernel& kernel, const Algorithm& several, std::span<const ByteView> messages,
                          uint8_t* digests) {
  for (const auto& [member, offset, length] : members_of(several)) {
    Bytes own(messages.size() * length);
    hash_batch_on(kernel, {member, length}, messages, own.data());
    for (size_t index = 0; index < messages.size(); ++index)
      std::copy_n(&own[index * length], length, digests + index * several.default_length + offset);
  }
}

}  // namespace hopsum
