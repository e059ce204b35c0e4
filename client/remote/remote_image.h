#pragma once

#include "remote/retry.h"

namespace hopsum::remote {

// A file that a daemon reads: one under its roots, or one that is open here and is passed to it.
class RemoteImage : public Image {
 public:
  RemoteImage(Fleet& fleet, Engine& engine, const std::string& path, Caching caching, const ImageView& view = {});
  RemoteImage(Fleet& fleet, Engine& engine, const Range& passed);

  void interrupt_by(Interrupt check) { check_ = std::move(check); }

  ImageReport hash(const Parameters& parameters, const LeafRuns& known, std::shared_ptr<Consumer> leaves) override;
  ImageReport scan(const Parameters& parameters, ByteRange part, uint64_t message_size,
                   std::shared_ptr<Consumer> leaves) override;
  HashOutput implied_digest(const Parameters& parameters, const MapEnd& end, const LeafRuns& leaves) override;
  Usage read_leaves(const Algorithm& algorithm, const std::vector<ByteRange>& ranges,
                    std::shared_ptr<Consumer> leaves) override;
  std::vector<ByteRange> overlay() override;
  std::vector<ByteRange> holes() override;
  void narrow_to(ByteRange range) override;

  // If the daemon has no room for a descriptor, this returns nothing and does not wait.
  std::optional<HashOutput> digest_if_room(const Parameters& parameters);

  std::atomic<uint64_t> done_bytes = 0;

 private:
  std::vector<ByteRange> ask_for_ranges(const v1::MapFileRequest::Header& header);
  ImageReport run(v1::MapFileRequest::Header header, const Parameters& parameters, const LeafRuns& supplied,
                  Consumer* leaves);

  Fleet& fleet_;
  Engine& engine_;
  const std::shared_ptr<const Source> file_;
  v1::MapFileRequest::Header header_;
  Interrupt check_;
  bool waits_for_room_ = true;
};

}  // namespace hopsum::remote
