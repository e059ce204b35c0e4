#pragma once

#include <deque>
#include <list>

#include "engine/io_tasks.h"
#include "input/file.h"

namespace hopsum {

struct FileOutcome {
  std::optional<Error> error;
  HashOutput output;
  Version version;

  // A pipe, a device, an empty file or one whose stated size is wrong has no version to know its content by.
  bool has_version_of_content() const { return version.size() > 0 && output.size == version.size(); }

  // For a digest that is to stand for `version`.
  void require_stated_size() {
    if (!error && output.size != version.size()) error = Error(ErrorKind::kIo, "its stated size is wrong");
  }
};

// Hashes many files at once, in bounded memory and with at most about 200 descriptors. No method blocks.
//
// Files are opened ahead. Small ones are read there and then, and share SIMD lanes and GPU batches. A large one starts
// when the one before has asked for its last read, so that the disk sees them in order and is never idle.
class FileBatch : public std::enable_shared_from_this<FileBatch> {
 public:
  // One file. These are called on the engine's threads; the first two may throw to fail it.
  class Member {
   public:
    virtual ~Member() = default;

    // May be called twice. The source is null if the caller must hash the file itself. That of a small file must have
    // `read_next` too.
    virtual Opened open() = 0;

    // For a file that shares no batch.
    virtual Operation start(Engine& engine, Opened opened, OperationOptions options) = 0;

    virtual void finish(FileOutcome outcome) = 0;

    // Instead of `finish`, if it had no source. No later large file starts until the caller calls `resume`.
    virtual void on_left_to_caller() {}

    std::shared_ptr<const Parameters> parameters;  // null if only `start` can hash it
    bool is_on_network = false;                    // opening it is a request
  };

  explicit FileBatch(Engine& engine) : engine_(engine) {}

  void add(std::vector<std::shared_ptr<Member>> members);
  void resume();

  // Members that have not started hear nothing more.
  void cancel();
  bool is_idle() const { return under_way_ == 0; }

 private:
  static constexpr unsigned kMaxFetching = 64;

  struct Pack;
  struct Claim;
  struct Running;

  struct Large {
    std::shared_ptr<Member> member;
    Opened opened;  // its source is let go, and opened again, if too many wait
    bool is_left_to_caller = false, is_cached = false;
    uint64_t disk = 0;
  };

  void advance();
  void claim_more();
  bool may_claim(const Member& next) const;
  uint64_t open_all(Claim& claim, bool is_cold);
  void open_one(const std::shared_ptr<Member>& member, Claim& claim, bool is_cold);
  bool pack(const std::shared_ptr<Member>& member, const Opened& opened, Claim& claim, bool is_cold);
  void hash_opened(Claim& claim);
  void hash_pack(const std::shared_ptr<Pack>& pack);
  bool may_start(const Large& next) const;
  void start(Large large, const std::shared_ptr<Running>& running);
  void note_requested(Running& running);
  void end_one();

  Engine& engine_;
  const std::shared_ptr<IoTasks> openers_ = std::make_shared<IoTasks>(engine_);
  const std::shared_ptr<IoTasks> fetchers_ = std::make_shared<IoTasks>(engine_, kMaxFetching);
  std::atomic<unsigned> held_open_ = 0, under_way_ = 0;
  std::atomic<uint64_t> bytes_to_follow_ = 0;
  std::atomic<bool> is_cancelled_ = false;

  std::mutex mutex_;  // guards all below
  std::deque<std::shared_ptr<Member>> unopened_;
  std::deque<std::shared_ptr<Claim>> claims_;
  std::deque<Large> waiting_;
  std::list<std::shared_ptr<Running>> running_;
  unsigned opening_ = 0, requesting_ = 0;
  uint64_t mean_size_ = uint64_t{128} << 10;  // of the latest files
  bool is_paused_ = false;
};

}  // namespace hopsum
