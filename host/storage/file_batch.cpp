#include "storage/file_batch.h"

#include <algorithm>
#include <cstring>

#include "core/batch_plan.h"
#include "core/serial.h"

namespace hopsum {
namespace {

constexpr uint64_t kMaxSmallSize = kSliceSize / 2;
constexpr uint64_t kMaxPackedOutput = 1024;

// Up to this size a file costs a seek however it is read, and the page cache may spare the next run that.
constexpr uint64_t kMaxTinySize = uint64_t{32} << 10;

// A claim's files are opened one after another.
constexpr uint64_t kMaxWarmClaim = 96, kMaxColdClaim = 8;

constexpr unsigned kMaxWaiting = 32, kMaxRunning = 64;

// More than any spinning disk delivers.
constexpr double kSolidRate = 500e6;

Error error_of(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    return error;
  } catch (const std::exception& other) {
    return {ErrorKind::kIo, other.what()};
  }
}

bool is_serial(const FileBatch::Member& member) {
  return !member.parameters || !member.parameters->algorithm.is_tree();
}

}  // namespace

// Small files that lie one after another in a buffer.
struct FileBatch::Pack {
  std::shared_ptr<const Parameters> parameters;
  BufferPool::Lent buffer;
  size_t size = 0;
  std::vector<std::pair<std::shared_ptr<Member>, Version>> files = {};
  Bytes digests = {};
};

// Neighbouring files, which one task opens.
struct FileBatch::Claim {
  std::vector<std::shared_ptr<Member>> members;
  std::vector<std::shared_ptr<Pack>> packs;
  std::vector<Large> large;
  std::vector<std::pair<std::shared_ptr<Member>, Error>> failed;
  uint64_t total_size = 0;
  bool is_opened = false;
};

struct FileBatch::Running {
  std::optional<Operation> operation;
  std::atomic<bool> has_requested_all = false;
};

void FileBatch::add(std::vector<std::shared_ptr<Member>> members) {
  {
    const std::lock_guard lock(mutex_);
    std::ranges::move(members, std::back_inserter(unopened_));
  }
  advance();
}

void FileBatch::resume() {
  {
    const std::lock_guard lock(mutex_);
    is_paused_ = false;
  }
  advance();
}

void FileBatch::cancel() {
  is_cancelled_ = true;
  advance();
}

// Starts whatever the state now allows.
void FileBatch::advance() {
  std::unique_lock lock(mutex_);
  for (; !claims_.empty() && claims_.front()->is_opened; claims_.pop_front())
    std::ranges::move(claims_.front()->large, std::back_inserter(waiting_));
  if (is_cancelled_) {
    for (const std::shared_ptr<Running>& running : running_) {
      if (running->operation) running->operation->cancel();
    }
    const auto dropped = std::pair(std::exchange(unopened_, {}), std::exchange(waiting_, {}));
    lock.unlock();
    return;
  }
  while (!is_cancelled_ && !waiting_.empty() && may_start(waiting_.front())) {
    Large next = std::move(waiting_.front());
    waiting_.pop_front();
    ++under_way_;
    if (next.is_left_to_caller) {
      is_paused_ = true;
      engine_.post([self = shared_from_this(), member = next.member] {
        member->on_left_to_caller();
        --self->under_way_;
      });
    } else {
      ++requesting_;
      engine_.post([self = shared_from_this(), next = std::move(next),
                    running = running_.emplace_back(std::make_shared<Running>())]() mutable {
        self->start(std::move(next), running);
      });
    }
  }
  claim_more();
}

// An open file on the network takes no descriptor, but holds its first bytes.
bool FileBatch::may_claim(const Member& next) const {
  const bool has_opener =
      next.is_on_network ? opening_ < kMaxFetching && held_open_ < kMaxWaiting : opening_ < openers_->width();
  return has_opener && waiting_.size() < kMaxWaiting / 2 && claims_.size() < 1024 &&
         (engine_.buffers().has_room(kSliceSize) || under_way_ == 0);
}

void FileBatch::claim_more() {
  bytes_to_follow_ = (unopened_.size() + waiting_.size()) * mean_size_;
  while (!unopened_.empty() && may_claim(*unopened_.front())) {
    const bool is_on_network = unopened_.front()->is_on_network;
    const auto claim = claims_.emplace_back(std::make_shared<Claim>());
    const uint64_t count =
        std::clamp<uint64_t>((is_serial(*unopened_.front()) ? kSliceSize : kMaxSmallSize) / (mean_size_ + 1), 1,
                             is_on_network         ? 1
                             : openers_->is_cold() ? kMaxColdClaim
                                                   : kMaxWarmClaim);
    for (; claim->members.size() < count && !unopened_.empty() && unopened_.front()->is_on_network == is_on_network;
         unopened_.pop_front())
      claim->members.push_back(std::move(unopened_.front()));
    ++opening_;
    ++under_way_;
    const auto self = shared_from_this();
    (is_on_network ? fetchers_ : openers_)
        ->post([self, claim](bool is_cold) { return self->open_all(*claim, is_cold); },
               [self, claim] { self->hash_opened(*claim); });
  }
}

uint64_t FileBatch::open_all(Claim& claim, bool is_cold) {
  for (const std::shared_ptr<Member>& member : claim.members) {
    try {
      if (!is_cancelled_) open_one(member, claim, is_cold);
    } catch (...) {
      claim.failed.emplace_back(member, error_of(std::current_exception()));
    }
  }
  uint64_t bytes_read = 0;
  for (const std::shared_ptr<Pack>& pack : claim.packs) bytes_read += pack->size + pack->files.size() * kPageSize;
  return bytes_read;
}

void FileBatch::open_one(const std::shared_ptr<Member>& member, Claim& claim, bool is_cold) {
  Large large{member, member->open()};
  const uint64_t size = large.opened.version.size();
  const Parameters* parameters = member->parameters.get();
  claim.total_size += size;
  if (!large.opened.source) {
    large.is_left_to_caller = true;
  } else if (parameters != nullptr && size <= std::min(kMaxSmallSize, longest_to_batch(parameters->algorithm)) &&
             suits_batches(*parameters) && parameters->length <= kMaxPackedOutput) {
    if (pack(member, large.opened, claim, is_cold)) return;
    large.opened.source = nullptr;
  } else {
    large.disk = large.opened.source->disk();
    large.is_cached = is_serial(*member) && large.opened.source->is_cached(0, size);
    if (held_open_ >= kMaxWaiting && !member->is_on_network) large.opened.source = nullptr;
  }
  if (large.opened.source) ++held_open_;
  claim.large.push_back(std::move(large));
}

// False if its stated size is wrong.
bool FileBatch::pack(const std::shared_ptr<Member>& member, const Opened& opened, Claim& claim, bool is_cold) {
  Source& source = *opened.source;
  const size_t size = opened.version.size();
  if (claim.packs.empty() || round_up(claim.packs.back()->size, kPageSize) + size > kSliceSize ||
      (claim.packs.back()->parameters != member->parameters &&
       *claim.packs.back()->parameters != *member->parameters)) {
    claim.packs.push_back(std::make_shared<Pack>(member->parameters, engine_.buffers().lend(kSliceSize)));
  }
  Pack& pack = *claim.packs.back();
  if (is_cold && size > kMaxTinySize && !source.is_cached(0, size)) {
    if (source.size() != size) return false;
    const ByteView bytes = source.read_uncached(0, size, pack.buffer->subspan(round_up(pack.size, kPageSize)));
    std::memmove(pack.buffer->data() + pack.size, bytes.data(), size);
  } else if (source.read_next(pack.buffer->subspan(pack.size, size + 1), nullptr) != size) {
    source.check_unchanged();
    return false;
  }
  source.check_unchanged();
  pack.files.emplace_back(member, opened.version);
  pack.size += size;
  return true;
}

void FileBatch::hash_opened(Claim& claim) {
  for (const auto& [member, error] : std::exchange(claim.failed, {})) member->finish({error, {}, {}});
  for (const std::shared_ptr<Pack>& pack : std::exchange(claim.packs, {})) hash_pack(pack);
  const size_t count = std::exchange(claim.members, {}).size();
  {
    const std::lock_guard lock(mutex_);
    mean_size_ = (mean_size_ + std::min(claim.total_size / count, uint64_t{1} << 40)) / 2;
    claim.is_opened = true;
    --opening_;
  }
  end_one();
}

void FileBatch::hash_pack(const std::shared_ptr<Pack>& pack) {
  const size_t length = pack->parameters->length;
  const auto done = [self = shared_from_this(), pack, length](const std::exception_ptr& error, const HashOutput& all) {
    // A batch that was split among back ends does not say which had each file.
    const std::string backend = all.usage.size() == 1 ? all.usage.begin()->first : "mixed";
    for (ByteView digests = pack->digests; const auto& [member, version] : pack->files) {
      Bytes digest = copy_of(std::exchange(digests, digests.subspan(length)).first(length));
      member->finish(error ? FileOutcome{error_of(error), {}, version}
                           : FileOutcome{{},
                                         HashOutput::of(std::move(digest), version.size(), {{backend, version.size()}}),
                                         version});
    }
    self->end_one();
  };
  const ByteView bytes = pack->buffer->first(pack->size);
  std::vector<MessageRun> run(1, {range_over(bytes, std::move(pack->buffer)), {}});
  for (const auto& [member, version] : pack->files) run[0].lengths.push_back(version.size());
  pack->digests.resize(pack->files.size() * length);
  ++under_way_;
  try {
    engine_.start_batch(std::move(run), *pack->parameters, pack->digests,
                        {.bytes_to_follow = bytes_to_follow_, .on_done = done});
  } catch (...) {
    done(std::current_exception(), {});
  }
}

// A file with no tree takes only one lane of one core, so many run side by side, unless that would make a disk seek.
bool FileBatch::may_start(const Large& next) const {
  if (is_paused_) return false;
  if (running_.empty()) return true;
  const Readers::Delivery disk = openers_->delivery_of(next.disk);
  const unsigned threads = engine_.options().threads;
  const Parameters* parameters = next.member->parameters.get();
  const size_t for_each_thread =
      parameters != nullptr && is_serial(*next.member) ? lanes_of(*engine_.options().kernel, parameters->algorithm) : 2;
  const size_t wanted =
      std::max<size_t>(for_each_thread, 2) * threads + disk.pace.depth + 2 + engine_.slices_in_transit();
  if (running_.size() >= std::min<size_t>(kMaxRunning, wanted)) return false;
  const bool has_room = engine_.buffers().has_room(kSliceSize);
  if (requesting_ == 0) return has_room;
  return !next.is_left_to_caller && is_serial(*next.member) && (requesting_ < threads || has_room) &&
         (next.is_cached || next.member->is_on_network || disk.rate > kSolidRate);
}

void FileBatch::start(Large large, const std::shared_ptr<Running>& running) {
  if (large.opened.source) --held_open_;
  const auto version = std::make_shared<Version>();
  OperationOptions options{.bytes_to_follow = bytes_to_follow_};
  options.on_progress = [this, running, may_share = is_serial(*large.member)](const OperationProgress& progress) {
    if (running->has_requested_all || !(progress.has_requested_all || may_share)) return;
    if (progress.has_requested_all) note_requested(*running);
    advance();
  };
  options.on_done = [this, self = shared_from_this(), running, member = large.member, version](
                        const std::exception_ptr& error, HashOutput output) {
    member->finish({error ? std::optional(error_of(error)) : std::nullopt, std::move(output), *version});
    note_requested(*running);
    {
      const std::lock_guard lock(mutex_);
      running_.remove(running);
    }
    end_one();
  };
  try {
    Opened opened = large.opened.source ? std::move(large.opened) : large.member->open();
    if (!opened.source) throw file_changed();
    *version = opened.version;
    Operation operation = large.member->start(engine_, std::move(opened), options);
    const std::lock_guard lock(mutex_);
    running->operation.emplace(std::move(operation));
    if (is_cancelled_) running->operation->cancel();
  } catch (...) {
    options.on_done(std::current_exception(), {});
  }
}

void FileBatch::note_requested(Running& running) {
  const std::lock_guard lock(mutex_);
  if (!running.has_requested_all.exchange(true)) --requesting_;
}

void FileBatch::end_one() {
  --under_way_;
  advance();
}

}  // namespace hopsum
