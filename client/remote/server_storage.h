#pragma once

#include "remote/retry.h"
#include "storage/daemons.h"

namespace hopsum::remote {

// Files as the daemons see them.
class DaemonStorage : public ServerStorage, private dedup::Cutter {
 public:
  // Relative names start at `folder`. If `stripes`, a large file's leaves are shared out through `engine`.
  DaemonStorage(Fleet& fleet, Engine& engine, std::string folder, bool stripes)
      : ServerStorage(engine), fleet_(fleet), folder_(std::move(folder)), stripes_(stripes) {}

  Opened open(const std::string& path, NameOrigin origin = NameOrigin::kGiven,
              Caching caching = Caching::kAuto) override;
  bool watch_writes(const std::string& path) override;
  PathStatus status(const std::string& path) override { return describe(path, false); }
  std::vector<DiskUse> disk_use(const std::vector<std::string>& paths) override;
  std::unique_ptr<FileQueue> queue(FileQueue::Options options) override;
  std::string absolute(const std::string& path) const override;
  std::shared_ptr<Image> open_image(const std::string& path, Caching caching, const ImageView& view) override;
  dedup::Cutter& cutter() override { return *this; }
  HashOutput hash_tree(const std::string& folder, const WalkOptions& options, const Parameters& parameters) override;

  Fleet& fleet() const { return fleet_; }
  bool stripes() const { return stripes_; }

 private:
  void walk_exactly(const std::string& folder, const WalkOptions& options, const Visit& visit) override;
  void cut(std::span<const dedup::ScannedFile> files, const dedup::CutOptions& options,
           dedup::PieceSink& sink) override;
  PathStatus describe(const std::string& path, bool watches_writes);
  v1::Folder folder_of(const std::string& folder, const WalkOptions& options) const;

  Fleet& fleet_;
  const std::string folder_;
  const bool stripes_;
};

// One call. It gives an answer for each file, or throws.
std::vector<v1::DescribeFilesResponse::File> describe_files(const Connection& daemon,
                                                            const v1::DescribeFilesRequest& request,
                                                            const Interrupt& check,
                                                            const std::function<void(uint64_t)>& on_progress = {});

FileOutcome outcome_of(const v1::Entry& entry, const Parameters& parameters);

}  // namespace hopsum::remote
