#include "dedup/corpus/line_copy.h"

#include <cstring>
#include <deque>

#include "dedup/corpus/line_blocks.h"

namespace hopsum::dedup {
namespace {

constexpr size_t kDropsAtOnce = 8192;

}  // namespace

struct LineCopy::Target {
  std::string path;
  size_t first_input, end_input;
  std::function<std::unique_ptr<Encoder>(Compression of_input)> open;
  std::function<void()> close;
};

// Writes one target. Two threads may share it: one then reads while the other writes.
class LineCopy::Job {
 public:
  Job(const LineCopy& copy, const Target& target) : copy_(copy), target_(target), input_(target.first_input) {}

  void work(const std::atomic<bool>& stop) {
    std::optional<LineBlock> block;
    while (!stop) {
      if (!block || block->long_line_turn) block.emplace();
      std::unique_lock reading(reading_);
      if (std::exchange(is_over_, true)) return;  // it stays set if `read` throws
      const std::optional<ByteView> kept = read(*block);
      is_over_ = !kept;
      const Compression compression = compression_;
      // Taken before the other is let go, which keeps the blocks in order.
      const std::lock_guard writing(writing_);
      reading.unlock();
      if (!encoder_) encoder_ = target_.open(compression);
      with_error_prefix(target_.path, [&] {
        if (kept) return encoder_->write(*kept);
        std::exchange(encoder_, nullptr)->finish();
        target_.close();
      });
    }
  }

 private:
  std::optional<ByteView> read(LineBlock& block) {
    for (; input_ < target_.end_input; ++input_, blocks_.reset(), drops_.reset()) {
      const ScannedFile& file = copy_.inputs_[input_];
      const bool has_block = with_error_prefix(file.path, [&] {
        if (!blocks_) blocks_.emplace(file, copy_.options_.cut, copy_.storage_, copy_.long_line_turn_);
        return blocks_->next(block);
      });
      compression_ = blocks_->compression();
      if (!drops_) drops_.emplace(copy_.drops_, copy_.starts_[input_], copy_.starts_[input_ + 1], 8 * kDropsAtOnce);
      if (has_block) return close_gaps(block);
    }
    return std::nullopt;
  }

  ByteView close_gaps(LineBlock& block) {
    size_t size = 0, from = 0;
    const auto keep_until = [&](size_t end) {
      if (size != from) std::memmove(&block.room[size], &block.room[from], end - from);
      size += end - from;
    };
    for (; !drops_->has_ended() && drops_->item() < block.first_number + block.count(); drops_->advance()) {
      const size_t index = drops_->item() - block.first_number;
      keep_until(block.starts[index]);
      from = block.starts[index + 1];
    }
    keep_until(block.starts.back());
    return bytes_of(block.room).first(size);
  }

  const LineCopy& copy_;
  const Target& target_;

  std::mutex reading_;  // guards the five below
  size_t input_;
  std::optional<LineBlocks> blocks_;
  std::optional<SpoolCursor<uint64_t>> drops_;
  Compression compression_ = Compression::kNone;
  bool is_over_ = false;

  std::mutex writing_;  // guards the one below
  std::unique_ptr<Encoder> encoder_;
};

LineCopy::LineCopy(std::span<const ScannedFile> inputs, const LineOptions& options, Storage& storage)
    : inputs_(inputs),
      options_(options),
      storage_(storage),
      drops_(options.temporary_folder, options.cut.memory / 16) {}

void LineCopy::drop(size_t input, uint64_t line) {
  starts_.resize(input + 1, drops_.size() + pending_.size() * sizeof line);
  pending_.push_back(line);
  if (pending_.size() == kDropsAtOnce) flush_drops();
}

void LineCopy::flush_drops() {
  drops_.append(bytes_of_items<uint64_t>(pending_));
  pending_.clear();
}

void LineCopy::write(OutputFile& output) {
  const auto open = [&](Compression /*of_input*/) {
    return Encoder::make(compression_for_name(output.path()), output.work().descriptor());
  };
  run({{output.path(), 0, inputs_.size(), open, [] {}}});
}

void LineCopy::write(OutputFolder& output) {
  std::vector<Target> targets;
  targets.reserve(inputs_.size());
  for (size_t input = 0; input < inputs_.size(); ++input) {
    targets.push_back({output.path(input), input, input + 1,
                       [&, input](Compression compression) { return Encoder::make(compression, output.open(input)); },
                       [&, input] { output.close(input); }});
  }
  // The largest first, so that none is left to run alone at the end.
  std::ranges::stable_sort(targets, std::greater{},
                           [&](const Target& target) { return inputs_[target.first_input].version.size(); });
  run(targets);
}

void LineCopy::run(const std::vector<Target>& targets) {
  flush_drops();
  starts_.resize(inputs_.size() + 1, drops_.size());
  std::deque<Job> jobs;
  for (const Target& target : targets) jobs.emplace_back(*this, target);
  std::atomic<size_t> next = 0;
  std::atomic<bool> stop = false;
  // Once every job has a thread, those that are free join the ones still running.
  storage_.engine().for_each(LineBlocks::most_at_once(options_.cut, storage_.engine()), [&](size_t /*thread*/) {
    try {
      for (size_t turn = 0; (turn = next++) < 2 * jobs.size();) jobs[turn % jobs.size()].work(stop);
    } catch (...) {
      stop = true;
      throw;
    }
  });
}

}  // namespace hopsum::dedup
