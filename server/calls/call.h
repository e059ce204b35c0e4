// A call's logic, with no transport: the tests drive it directly, and transport.cpp from gRPC.
#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "calls/call_limits.h"
#include "calls/passed_files.h"
#include "calls/rate_table.h"
#include "calls/roots.h"
#include "engine/runtime.h"
#include "hopsum/v1/hash.pb.h"
#include "storage/routing_storage.h"

namespace hopsum::server {

// gRPC's codes.
enum class Code {
  kOk = 0,
  kCancelled = 1,
  kInvalidArgument = 3,
  kNotFound = 5,
  kPermissionDenied = 7,
  kResourceExhausted = 8,
  kFailedPrecondition = 9,
  kUnimplemented = 12,
  kInternal = 13,
  kUnavailable = 14,
  kDataLoss = 15,
  kUnauthenticated = 16,
};

struct Status {
  Code code = Code::kOk;
  std::string message;
  std::string remedy = {};

  static Status of(const std::exception_ptr& error);
};

// The transport's side of a call. A method returns before the event that answers it, and none follows finish.
class Port {
 public:
  virtual ~Port() = default;
  virtual void read() = 0;                      // answered by on_request or on_half_close
  virtual void write(std::string message) = 0;  // answered by on_written
  virtual void finish(const Status& status) = 0;
  virtual void abort() = 0;  // fails the write under way
};

// Memory that calls share.
struct Budget {
  uint64_t limit;
  std::atomic<uint64_t> used = 0;

  bool is_tight() const { return used > limit / 8; }
};

struct Context {
  // What lies under the roots. `files` may stand in for the local ones.
  std::unique_ptr<RoutingStorage> storage(const std::shared_ptr<ReadLimit>& limit = nullptr,
                                          const FileSystem* files = nullptr) const;

  Engine& engine;
  const Roots& roots;
  Limits limits;
  GpuGrouping gpu_grouping = {};
  std::shared_ptr<UrlModule> urls = std::make_shared<UrlModule>(UrlOptions(), engine);
  Budget held{limits.held_memory()}, grouped{limits.grouping_memory()};
  PassedFiles passed{limits.descriptors()};
  RateTable rates{engine};
  std::atomic<int> live_calls = 0;
};

// How every kind of call controls its flow and ends. Every public method is thread-safe and never blocks.
//
// A call always may have one request in hand. It reads further ahead only while it and the daemon hold little, so a
// fast client is held back and a stalled one holds nothing that others need.
class Call : public std::enable_shared_from_this<Call> {
 public:
  Call(Context& context, Port& port) : context_(context), port_(port) { ++context.live_calls; }
  virtual ~Call() { --context_.live_calls; }

  // `rate` is the call's "hopsum-rate" metadata, if it has any.
  void start(const std::optional<std::string>& rate = {});
  void on_request(Range request);
  void on_half_close();
  void on_written(bool ok);

  // Stops the work and ends the call, unless it has ended.
  void stop(const Status& status);

  // How long the call has been waiting for its client, to send or to listen.
  std::chrono::steady_clock::duration stalled_for() const;
  bool holds_memory() const { return all_held_ > 0; }

  // How many paths have failed inside the call, by status.
  std::map<Code, int64_t> failed_paths() const;

 protected:
  // Counts memory against the call and the daemon for as long as any copy lives.
  using Hold = std::shared_ptr<const void>;

  // These run one at a time, and may throw to fail the call.
  virtual void handle(Range request) = 0;
  virtual void handle_end() = 0;

  // The quick way for a request that is exactly one data field, on the transport's thread. False if not taken.
  virtual bool handle_data(const Range& /*data*/) { return false; }

  // Reserves memory for work under way, which slows the reading of requests. Throws if the daemon has none left.
  Hold hold(uint64_t bytes) { return reserve(context_.held, bytes, true); }
  // Reserves memory that lasts as long as the call, and does not slow its reading.
  Hold keep(Budget& budget, uint64_t bytes) { return reserve(budget, bytes, false); }

  void respond(std::string message, Hold until_written);
  void succeed() { end({}); }

  // Reports one file's error in a response. An error that would stop every file is thrown instead, to fail the call.
  void put_failure(const Error& error, v1::Failure& into);

  // `action` runs once, when the call ends in any way.
  void at_end(std::function<void()> action);

  // Fails the call if `work` throws.
  void guard(const std::function<void()>& work);
  void run_on_own_thread(std::function<void()> work);

  Context& context_;
  std::shared_ptr<ReadLimit> read_limit_;  // null unless the client asked for one

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Reply {
    std::string message;
    Hold hold;
  };

  Hold reserve(Budget& budget, uint64_t bytes, bool paces_reading);
  void end(const Status& status);
  void done_handling();
  void proceed(const Lock& lock);

  Port& port_;
  std::atomic<uint64_t> all_held_ = 0;

  mutable std::mutex mutex_;  // guards all below; no Hold may die under it
  std::deque<Reply> responses_;
  std::vector<std::function<void()>> at_end_;
  std::optional<Status> ending_;
  std::map<Code, int64_t> failed_paths_;
  uint64_t held_ = 0;
  bool reading_ = false, handling_ = false, input_closed_ = false, writing_ = false, finished_ = false;
  std::chrono::steady_clock::time_point last_event_ = std::chrono::steady_clock::now();
};

std::shared_ptr<Call> make_hash_call(Context& context, Port& port);
std::shared_ptr<Call> make_leaves_call(Context& context, Port& port);
std::shared_ptr<Call> make_batch_call(Context& context, Port& port);
std::shared_ptr<Call> make_files_call(Context& context, Port& port);
std::shared_ptr<Call> make_walk_call(Context& context, Port& port);
std::shared_ptr<Call> make_tree_call(Context& context, Port& port);
std::shared_ptr<Call> make_describe_call(Context& context, Port& port);
std::shared_ptr<Call> make_map_call(Context& context, Port& port);
std::shared_ptr<Call> make_pieces_call(Context& context, Port& port);
std::shared_ptr<Call> make_duplicates_call(Context& context, Port& port);
std::shared_ptr<Call> make_storage_call(Context& context, Port& port);

}  // namespace hopsum::server
