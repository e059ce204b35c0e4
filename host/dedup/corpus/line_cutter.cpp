// Each thread takes a block from the earliest file that no other is reading, and parses and hashes it while it is in
// the cache. So one file uses all cores, and compressed ones are decoded side by side. Between rounds of that, the
// calling thread hands over what is next in order.
#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>

#include <algorithm>
#include <deque>
#include <list>

#include "dedup/corpus/json_record.h"
#include "dedup/corpus/line_blocks.h"
#include "dedup/decide/sketcher.h"

namespace hopsum::dedup {
namespace {

constexpr uint64_t kRoundTextPerThread = uint64_t{32} << 20, kRoundResultsPerThread = uint64_t{2} << 20;

// The keys of a block's pieces, one after another.
struct Keys {
  std::string bytes;
  std::vector<uint32_t> ends;
  std::vector<bool> is_canonical;  // these are hashed with another function

  void end_key(bool canonical) {
    ends.push_back(bytes.size());
    is_canonical.push_back(canonical);
  }

  std::vector<ByteView> views(bool canonical) const {
    std::vector<ByteView> views;
    for (size_t index = 0, start = 0; index < ends.size(); start = ends[index++]) {
      if (is_canonical[index] == canonical) views.push_back(bytes_of(bytes).subspan(start, ends[index] - start));
    }
    return views;
  }

  // Growing would copy them, so the room is enough for the canonical spelling of all the text.
  void start_over(size_t text_size) {
    bytes.clear();
    bytes.reserve(text_size + text_size / 4);
    ends.clear();
    is_canonical.clear();
  }
};

struct Batch {
  Pieces pieces;
  Keys unhashed = {};
  std::optional<Error> error = {};  // of the row that ended it
  uint64_t rows = 0, memory = 0;
  bool starts_badly = false;
};

struct LineStream {
  explicit LineStream(size_t index) : file(index) {}

  size_t file;
  std::optional<LineBlocks> blocks = {};
  std::deque<Batch> batches = {};
  std::optional<Error> read_error = {}, row_error = {};
  uint64_t rows = 0;  // handed over
  bool is_busy = false, has_bad_row = false, has_ended = false, starts_as_array = false, starts_badly = false;
};

Error at_line(uint64_t number, const Error& error) {
  return {error.kind(), "line " + std::to_string(number) + ": " + error.what()};
}

// What a thread reuses from block to block.
struct Workspace {
  // A record that lacks one field may have a test in another.
  Workspace(const CutOptions& options, const CpuKernel& kernel)
      : parser(options.fields, options.sketching && options.sketching->tests != nullptr) {
    if (options.sketching) sketcher.emplace(options.sketching->rules, options.sketching->tests, kernel);
  }

  LineBlock block;  // first, so that the others are freed before it gives up its turn
  RecordKeys parser;
  Keys keys;
  std::optional<Sketcher> sketcher;
  std::string text;  // of a record whose key is not its text
};

class LineCutter {
 public:
  LineCutter(std::span<const ScannedFile> files, const CutOptions& options, Storage& storage)
      : files_(files), options_(options), storage_(storage) {}

  void run(PieceSink& sink) {
    std::vector<std::optional<Workspace>> workspaces(threads_);
    while (next_file_ < files_.size() || !streams_.empty()) {
      round_text_ = round_results_ = 0;
      engine_.for_each(threads_, [&](size_t thread) {
        std::optional<Workspace>& workspace = workspaces[thread];
        while (LineStream* stream = claim()) {
          const absl::Cleanup free_long_line = [&] {
            if (workspace && workspace->block.long_line_turn) workspace.reset();
          };
          work_on(*stream, workspace);
        }
      });
      engine_.check_not_cancelled();
      while (!streams_.empty() && hand_over(streams_.front(), sink)) streams_.pop_front();
    }
  }

 private:
  static constexpr uint64_t kStreamMemory = 4096;

  // Null once the round is over.
  LineStream* claim() {
    std::unique_lock lock(mutex_);
    while (round_text_ < threads_ * kRoundTextPerThread && round_results_ < max_round_results_) {
      const bool may_run_ahead = held_ < options_.memory / 16;
      auto idle = std::ranges::find(open_, false, &LineStream::is_busy);
      if (idle == open_.end() && next_file_ < files_.size() && open_.size() < threads_ &&
          (may_run_ahead || open_.empty())) {
        idle = open_.insert(idle, &streams_.emplace_back(next_file_++));
        hold(kStreamMemory);
      }
      if (open_.empty()) break;
      if (idle != open_.end() && (may_run_ahead || idle == open_.begin())) {
        (*idle)->is_busy = true;
        return *idle;
      }
      released_.wait(lock);
    }
    return nullptr;
  }

  void hold(uint64_t memory) {
    held_ += memory;
    round_results_ += memory;
  }

  void work_on(LineStream& stream, std::optional<Workspace>& workspace) {
    Batch* batch = nullptr;
    try {
      if (!workspace) workspace.emplace(options_, *engine_.options().kernel);
      if (!stream.blocks) stream.blocks.emplace(files_[stream.file], options_, storage_, long_line_turn_);
      stream.starts_as_array = stream.blocks->starts_as_array();
      if (stream.blocks->next(workspace->block)) batch = &stream.batches.emplace_back(Batch{{options_.cuts[0]}});
    } catch (const Error& error) {
      stream.read_error = error;
    } catch (...) {
      release(stream, false);
      throw;
    }
    release(stream, batch != nullptr);
    if (batch == nullptr) return;
    options_.wanted_lines ? copy_texts(stream.file, *workspace, *batch) : cut(*workspace, *batch);
    const std::lock_guard lock(mutex_);
    stream.has_bad_row = stream.has_bad_row || batch->error;
    round_text_ += workspace->block.starts.back();
    hold(batch->memory);
  }

  void release(LineStream& stream, bool has_more) {
    const std::lock_guard lock(mutex_);
    stream.is_busy = false;
    stream.has_ended = !has_more || stream.has_bad_row;
    if (stream.has_ended) {
      stream.blocks.reset();
      std::erase(open_, &stream);
    }
    released_.notify_all();
  }

  void cut(Workspace& workspace, Batch& batch) const {
    const LineBlock& block = workspace.block;
    Pieces& pieces = batch.pieces;
    pieces.lengths.reserve(block.count());
    pieces.line_numbers.reserve(block.count());
    workspace.keys.start_over(block.starts.back());
    for (size_t index = 0; index < block.count() && !batch.error; ++index) {
      const std::string_view line = block.line(index);
      const uint64_t number = block.first_number + index;
      const size_t key_start = workspace.keys.bytes.size();
      if (pieces.cut == Cut::kLines) workspace.keys.bytes += line;
      const RecordKey::Kind kind =
          pieces.cut == Cut::kLines ? RecordKey::Kind::kString : append_key(workspace, line, number, batch);
      if (kind == RecordKey::Kind::kNone) continue;
      if (workspace.sketcher) sketch(workspace, kind, key_start, number, batch);
      workspace.keys.end_key(kind == RecordKey::Kind::kCanonical);
      pieces.lengths.push_back(line.size());
      pieces.line_numbers.push_back(number);
    }
    batch.memory = sizeof batch + block.count() * (16 + options_.parameters.length) + pieces.sketches.capacity();
    if (hashes_here_) {
      pieces.digests = digests_of(workspace.keys);
    } else {
      batch.unhashed = std::exchange(workspace.keys, {});
      batch.memory += block.starts.back();
    }
  }

  void sketch(Workspace& workspace, RecordKey::Kind kind, size_t key_start, uint64_t number, Batch& batch) const {
    const Sketching& sketching = *options_.sketching;
    std::optional<std::string_view> text;
    workspace.text.clear();
    if (kind == RecordKey::Kind::kString) {
      text = std::string_view(workspace.keys.bytes).substr(key_start);
    } else if (sketching.rules.reads_text() && workspace.parser.append_text(workspace.text)) {
      text = workspace.text;
    }
    try {
      const Score score = sketching.score_field ? workspace.parser.score(*sketching.score_field) : Score();
      workspace.sketcher->append(text, score, batch.pieces.sketches, workspace.text);
    } catch (const Error& error) {
      batch.error = at_line(number, error);
    }
    if (text && !sketching.needs_digests && number > 1) workspace.keys.bytes.resize(key_start);
  }

  void copy_texts(size_t file, Workspace& workspace, Batch& batch) const {
    const LineBlock& block = workspace.block;
    Pieces& pieces = batch.pieces;
    pieces.line_numbers = options_.wanted_lines(file, block.first_number, block.first_number + block.count());
    for (const uint64_t number : pieces.line_numbers) {
      const std::string_view line = block.line(number - block.first_number);
      const size_t start = pieces.texts.size();
      if (pieces.cut == Cut::kLines) {
        pieces.texts += line;
      } else {
        try {
          if (workspace.parser.append(line, pieces.texts).kind != RecordKey::Kind::kString) {
            pieces.texts.resize(start);
            workspace.parser.append_text(pieces.texts);
          }
        } catch (const Error&) {
          batch.error = file_changed();  // it was a record at the first reading
        }
      }
      pieces.lengths.push_back(pieces.texts.size() - start);
    }
    batch.memory = sizeof batch + 16 * pieces.lengths.size() + pieces.texts.capacity();
  }

  RecordKey::Kind append_key(Workspace& workspace, std::string_view line, uint64_t number, Batch& batch) const {
    if (absl::StripLeadingAsciiWhitespace(line).empty()) return RecordKey::Kind::kNone;
    ++batch.rows;
    try {
      const RecordKey key = workspace.parser.append(line, workspace.keys.bytes);
      batch.pieces.fields_met |= key.fields_met;
      if (key.kind == RecordKey::Kind::kNone) ++batch.pieces.keyless_records;
      return key.kind;
    } catch (const Error& error) {
      if (batch.rows == 1) batch.starts_badly = true;
      batch.pieces.bad_rows.push_back(number);
      // A row over a limit may be sound, so it is never dropped as bad.
      if (!options_.lists_bad_rows || error.kind() == ErrorKind::kLimit) batch.error = at_line(number, error);
      return RecordKey::Kind::kNone;
    }
  }

  Bytes digests_of(const Keys& keys) const {
    const auto hash_all = [&](const std::vector<ByteView>& views, const Parameters& parameters) {
      if (views.empty()) return Bytes();
      return hashes_here_ ? hash_batch(views, parameters) : engine_.hash_batch(views, parameters).digest;
    };
    std::array digests{hash_all(keys.views(false), options_.parameters),
                       hash_all(keys.views(true), canonical_parameters_)};
    if (digests[0].empty() || digests[1].empty()) return std::move(digests[digests[0].empty() ? 1 : 0]);
    Bytes merged;
    std::array next{digests[0].begin(), digests[1].begin()};
    for (const bool is_canonical : keys.is_canonical) {
      auto& from = next[is_canonical ? 1 : 0];
      merged.insert(merged.end(), from, from + options_.parameters.length);
      from += options_.parameters.length;
    }
    return merged;
  }

  // Returns whether that was all of the file.
  bool hand_over(LineStream& stream, PieceSink& sink) {
    for (; !stream.batches.empty(); stream.batches.pop_front()) {
      Batch& batch = stream.batches.front();
      held_ -= batch.memory;
      if (stream.row_error) continue;
      if (stream.rows == 0) stream.starts_badly = batch.starts_badly;
      stream.rows += batch.rows;
      stream.row_error = batch.error;
      if (batch.error) continue;
      if (!hashes_here_) batch.pieces.digests = digests_of(batch.unhashed);
      sink.on_pieces(stream.file, batch.pieces);
    }
    if (!stream.has_ended) return false;
    std::optional<Error> error = stream.row_error ? stream.row_error : stream.read_error;
    // Rows may be arrays, but then there are several, and the first is whole on its line.
    const bool is_too_long = error && error->kind() == ErrorKind::kLimit && stream.rows == 0;
    if (stream.starts_as_array && (stream.starts_badly || is_too_long || (stream.rows == 1 && !error)))
      error =
          Error(ErrorKind::kInvalidArgument, "it is one JSON array, and not JSON Lines; convert it with: jq -c '.[]'");
    sink.on_end(stream.file, error);
    held_ -= kStreamMemory;
    return true;
  }

  const std::span<const ScannedFile> files_;
  const CutOptions& options_;
  Storage& storage_;
  Engine& engine_ = storage_.engine();
  const Parameters canonical_parameters_ = canonical_parameters(options_.parameters);
  const size_t threads_ = LineBlocks::most_at_once(options_, engine_);
  const uint64_t max_round_results_ = threads_ * kRoundResultsPerThread;
  // Parsing costs more than hashing, so sending keys elsewhere never pays, and is done only if it was asked for.
  const bool hashes_here_ = engine_.options().backend != Backend::kGpu && !engine_.uses_daemons();

  std::mutex long_line_turn_;
  std::mutex mutex_;  // guards all below, during a round
  std::condition_variable released_;
  std::list<LineStream> streams_;  // not yet handed over
  std::vector<LineStream*> open_;
  size_t next_file_ = 0;
  uint64_t held_ = 0, round_text_ = 0, round_results_ = 0;
};

}  // namespace

void cut_lines(std::span<const ScannedFile> files, const CutOptions& options, PieceSink& sink, Storage& storage) {
  LineCutter(files, options, storage).run(sink);
}

}  // namespace hopsum::dedup
