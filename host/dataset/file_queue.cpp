#include "dataset/file_queue.h"

#include <algorithm>

#include "engine/batch_submit.h"
#include "support/line_reader.h"

namespace hopsum {
namespace {

constexpr size_t kGroupFiles = 96;
constexpr size_t kMaxGroups = 48;
constexpr uint64_t kMaxSmallSize = uint64_t{64} << 10;
constexpr uint64_t kMaxMiddlingSize = uint64_t{64} << 20;
constexpr int kMaxOpenFiles = 128;

std::shared_ptr<File> open(const FileRequest& request) {
  return request.found_by_walk ? File::open_regular(request.path) : open_input(request.path);
}

// Opening a FIFO or a device must wait for its turn.
bool may_open_early(const FileRequest& request) {
  struct stat status{};
  return request.found_by_walk ||
         (request.path != "-" && stat(request.path.c_str(), &status) == 0 && S_ISREG(status.st_mode));
}

Error error_of(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    return error;
  } catch (const std::exception& other) {
    return {ErrorKind::kIo, other.what()};
  }
}

}  // namespace

// Neighbouring files, which one task opens and reads. What it leaves unsettled is hashed alone.
class FileQueue::Group : public std::enable_shared_from_this<Group> {
 public:
  struct Member {
    FileRequest request;
    FileOutcome outcome = {};
    bool settled = false;
  };

  Group(FileQueue& queue, std::vector<FileRequest> requests) : queue_(queue) {
    members.reserve(requests.size());
    for (FileRequest& request : requests) members.push_back({std::move(request)});
  }

  void read_all() {
    // Pages that no file reaches are never touched, and malloc keeps such a block for the next group.
    packed_ = std::make_shared<Buffer>(members.size() * kMaxSmallSize + 1);
    for (Member& member : members) {
      const HashFunction* function = member.request.function.get();
      if (function == nullptr || !function->unkeyed() || !may_open_early(member.request)) continue;
      try {
        start(member);
      } catch (...) {
        member.outcome.error = error_of(std::current_exception());
        member.settled = true;
      }
    }
    submit_small();
    packed_.reset();
    --unfinished;
  }

  std::vector<Member> members;
  std::atomic<int> unfinished = 1;

 private:
  void start(Member& member) {
    const std::shared_ptr<const Parameters>& inner = member.request.function->unkeyed();
    const std::shared_ptr<File> file = open(member.request);
    const uint64_t size = file->version().size;
    member.outcome.version = file->version();
    if (size > kMaxSmallSize) {
      if (size <= kMaxMiddlingSize && inner->algorithm.is_tree()) start_middling(member, file);
      return;
    }
    if (!suits_batches(*inner) || inner->length > 1024) return;
    if (!small_.empty() && *small_[0]->request.function->unkeyed() != *inner) submit_small();
    const size_t count = file->read_next(packed_->bytes().subspan(packed_size_, size + 1), size);
    file->check_unchanged();
    if (count != size) return;  // its stated size is wrong
    small_.push_back(&member);
    packed_size_ += size;
  }

  void start_middling(Member& member, const std::shared_ptr<File>& file) {
    if (queue_.open_files_ >= kMaxOpenFiles || !file->prepare_ranges() || file->prefers_order()) return;
    const std::shared_ptr<const Parameters>& inner = member.request.function->unkeyed();
    const auto node = std::make_shared<HasherConsumer>(inner->algorithm);
    ++queue_.open_files_;
    ++unfinished;
    const auto done = [this, self = shared_from_this(), &member, node, file, inner](const std::exception_ptr& error,
                                                                                    Usage usage) {
      try {
        if (error) std::rethrow_exception(error);
        file->check_unchanged();
        member.outcome.digest = node->finish(*inner, std::move(usage));
      } catch (...) {
        member.outcome.error = error_of(std::current_exception());
      }
      member.settled = true;
      --queue_.open_files_;
      --unfinished;
    };
    const auto pipeline = std::make_shared<Pipeline>(queue_.executor_, inner->algorithm, node, done);
    pipeline->push({file, 0, file->version().size});
    pipeline->close();
  }

  void submit_small() {
    if (small_.empty()) return;
    const std::shared_ptr<const Parameters> inner = small_[0]->request.function->unkeyed();
    std::vector<uint32_t> lengths(small_.size());
    std::ranges::transform(small_, lengths.begin(), [](const Member* member) { return member->outcome.version.size; });
    const ByteView bytes = packed_->bytes().first(packed_size_).subspan(std::exchange(submitted_size_, packed_size_));
    ++unfinished;
    submit_batch(
        queue_.executor_, std::make_shared<Job>(), inner, range_over(bytes, packed_), lengths,
        [this, self = shared_from_this(), small = std::exchange(small_, {}), inner](const SliceResult& result) {
          for (size_t index = 0; index < small.size(); ++index) settle(*small[index], result, index, inner->length);
          --unfinished;
        });
  }

  void settle(Member& member, const SliceResult& batch, size_t index, size_t length) {
    member.settled = true;
    if (batch.error) {
      member.outcome.error = error_of(batch.error);
      return;
    }
    // A batch that was split among back ends does not say which had this file.
    const uint64_t size = member.outcome.version.size;
    member.outcome.digest = HashOutput::of(copy_of(ByteView(batch.output).subspan(index * length, length)), size,
                                           {{batch.usage.size() == 1 ? batch.usage.begin()->first : "mixed", size}});
    queue_.executor_.progress += size;
  }

  FileQueue& queue_;
  std::shared_ptr<Buffer> packed_;
  std::vector<Member*> small_;
  size_t packed_size_ = 0, submitted_size_ = 0;
};

FileQueue::~FileQueue() {
  for (const std::shared_ptr<Group>& group : groups_) executor_.work_until([&] { return group->unfinished == 0; });
}

void FileQueue::add(FileRequest request) {
  gathering_.push_back(std::move(request));
  if (gathering_.size() < kGroupFiles) return;
  launch();
  if (groups_.size() >= std::min<size_t>(2 * executor_.threads() + 2, kMaxGroups)) report_oldest();
}

void FileQueue::then(std::function<void()> action) {
  add({.done = [action = std::move(action)](const std::string& /*path*/, FileOutcome& /*outcome*/) { action(); }});
}

void FileQueue::finish() {
  launch();
  while (!groups_.empty()) report_oldest();
}

void FileQueue::launch() {
  const auto group = std::make_shared<Group>(*this, std::exchange(gathering_, {}));
  groups_.push_back(group);
  if (group->members.size() <= 1 || options_.caching == Caching::kDirect) {
    group->unfinished = 0;
  } else {
    executor_.post([group] { group->read_all(); });
  }
}

void FileQueue::report_oldest() {
  const std::shared_ptr<Group> group = groups_.front();
  if (group->unfinished > 0 && options_.before_waiting) options_.before_waiting();
  executor_.work_until([&] { return group->unfinished == 0; });
  groups_.pop_front();
  for (Group::Member& member : group->members) {
    if (member.request.function && !member.settled) hash_alone(member.request, member.outcome);
    if (member.settled && !member.outcome.error)
      member.outcome.digest = member.request.function->apply_key(std::move(member.outcome.digest));
    // With no GPU or daemon left, every later file would fail in the same way.
    if (member.outcome.error && member.outcome.error->kind() == ErrorKind::kUnavailable)
      throw Error(*member.outcome.error);
    member.request.done(member.request.path, member.outcome);
    member = {};
  }
}

void FileQueue::hash_alone(const FileRequest& request, FileOutcome& outcome) {
  if (options_.before_waiting) options_.before_waiting();
  try {
    const std::shared_ptr<File> file = open(request);
    outcome.version = file->version();
    outcome.digest = options_.hash_alone ? options_.hash_alone(file, *request.function)
                                         : request.function->hash(file, executor_, options_.caching);
  } catch (const Error& error) {
    outcome.error = error;
  }
}

}  // namespace hopsum
