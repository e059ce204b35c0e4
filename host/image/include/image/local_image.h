#pragma once

#include "image/formats.h"

namespace hopsum {

// An image whose bytes this process reads.
class LocalImage : public Image {
 public:
  // Lets the daemon hash no faster than its client takes the leaves, and keep a stalling file off the engine's threads.
  struct Pacing {
    uint64_t step_size = UINT64_MAX;
    std::function<void()> between_steps = {};  // on the calling thread
    bool reads_on_calling_thread = false;
    std::function<void(const OperationProgress&)> on_progress = {};
  };

  LocalImage(Engine& engine, Disk disk);

  void set_pacing(Pacing pacing) { pacing_ = std::move(pacing); }

  ImageReport hash(const Parameters& parameters, const LeafRuns& known, std::shared_ptr<Consumer> leaves) override;
  ImageReport scan(const Parameters& parameters, ByteRange part, uint64_t message_size,
                   std::shared_ptr<Consumer> leaves) override;
  HashOutput implied_digest(const Parameters& parameters, const MapEnd& end, const LeafRuns& leaves) override;
  Usage read_leaves(const Algorithm& algorithm, const std::vector<ByteRange>& ranges,
                    std::shared_ptr<Consumer> leaves) override;
  std::vector<ByteRange> overlay() override;
  std::vector<ByteRange> holes() override;
  void narrow_to(ByteRange range) override;

 private:
  HashOutput run(OpenOperation operation, Range rest);

  Engine& engine_;
  const std::shared_ptr<Source> source_;
  const std::function<std::vector<ByteRange>()> find_overlay_;
  uint64_t start_ = 0;
  Pacing pacing_;
};

}  // namespace hopsum
