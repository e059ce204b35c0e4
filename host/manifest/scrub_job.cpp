// Checks some of a list's files: first those that failed, and then those whose turn it is.
#include <algorithm>

#include "hopsum/scrub.h"
#include "manifest/file_judge.h"
#include "manifest/function_guess.h"
#include "manifest/scrub_parts.h"
#include "manifest/scrub_share.h"
#include "storage/progress_scope.h"
#include "storage/read_limit.h"
#include "storage/url_rules.h"
#include "support/text.h"

namespace hopsum {
namespace {

constexpr Caching kFromTheDisk = Caching::kDirectIfAble;

// Files from this size on are read in parts, where their function allows. That keeps other files from sharing the
// cores, so a run with no limit does it only where a kill would lose much.
constexpr uint64_t kMinSplitSize = uint64_t{64} << 20, kMinSplitSizeWithNoLimit = uint64_t{4} << 30;

// Large files that cannot be split go one by one under a time limit. Side by side, none of them might finish.
constexpr uint64_t kMinLoneSize = uint64_t{1} << 30;

// Clocks are corrected by this much without being wrong.
constexpr int64_t kClockSlackSeconds = 60;

class ScrubJob {
 public:
  ScrubJob(Session& session, const ScrubRequest& request, ManifestListener& listener)
      : session_(session), request_(request), tally_(listener) {}

  ScrubTotals run() {
    state_.begin_run(list_, tally_);
    recall_function();
    parts_.emplace(session_, state_, list_, tally_);
    share_.emplace(session_, list_, state_);
    try {
      check_failed_files();
      check_in_turn();
      reject_respelt_twins();
    } catch (...) {
      state_.flush();
      throw;
    }
    const ScrubTotals totals = sum_up();
    state_.end_run();
    return totals;
  }

 private:
  using Outcome = ScrubMark::Outcome;
  using Seconds = std::chrono::duration<double>;

  std::optional<uint32_t> admit(ListedFile& file) {
    if (file.name == "-") refuse("it names standard input; a file is ./-");
    file.name = session_.storage().urls().resolve(manifest_, file.name);
    if (state_.is(file.name)) {
      tally_.note(file.name + ": it is the scrub's own record, so it is not checked");
      return std::nullopt;
    }
    if (candidates_.empty() && suits_a_guess(file, policy_)) {
      untagged_size_ = file.digests[0].digest.size();
      candidates_ = policy_.candidates_for(untagged_size_, manifest_);
      policy_.take_untagged_as(candidates_[0]);
    }
    const uint32_t number = layouts_.number_of(file);
    layouts_[number];  // which throws if the line cannot be checked
    judge_.note_listed(file.name);
    return number;
  }

  bool is_untagged(const ScrubFile& file) const {
    const ListedDigest& first = layouts_.first_with(file.layout).digests[0];
    return first.tag.empty() && first.digest.size() == untagged_size_;
  }
  bool needs_guess(const ScrubFile& file) const { return candidates_.size() > 1 && is_untagged(file); }
  const DigestLayout& layout_of(const ScrubFile& file) {
    return layouts_[layouts_.number_of(layouts_.first_with(file.layout))];
  }

  // An earlier run's guess holds only while a digest that it was made from is still listed.
  void recall_function() {
    const auto saved = std::ranges::find(candidates_, state_.untagged_algorithm, &Algorithm::id);
    const auto proves_it = [&](const ScrubFile& file) { return file.passed_run > 0 && is_untagged(file); };
    if (saved != candidates_.end() && std::ranges::any_of(list_.files, proves_it)) settle_on(*saved);
  }

  void settle_on(Algorithm algorithm) {
    candidates_ = {algorithm};
    policy_.take_untagged_as(algorithm);
    layouts_.start_over();
    state_.untagged_algorithm = algorithm.id;
    state_.save_members();
  }

  // For a file that does not match with the likeliest function.
  bool matches_by_another(const ScrubFile& file, const std::string& name) {
    FunctionGuess guess(session_, {candidates_, untagged_size_, {}, kFromTheDisk});
    guess.try_files(
        {name}, [&](size_t /*index*/, ByteView digest) { return std::ranges::equal(digest, list_.claim_of(file)); });
    if (!guess.is_settled() || guess.likeliest() == candidates_[0]) return false;
    settle_on(guess.likeliest());
    return true;
  }

  // The files that `rank` gives a number, from the lowest up, and otherwise as they are listed.
  std::vector<ScrubFile*> ordered_by(const std::function<std::optional<uint64_t>(const ScrubFile&)>& rank) {
    std::vector<std::pair<uint64_t, ScrubFile*>> ranked;
    for (ScrubFile& file : list_.files) {
      if (const std::optional<uint64_t> number = rank(file)) ranked.emplace_back(*number, &file);
    }
    std::ranges::sort(ranked);
    std::vector<ScrubFile*> order(ranked.size());
    std::ranges::transform(ranked, order.begin(), [](const auto& each) { return each.second; });
    return order;
  }

  // Small files go first, so that no large one keeps them from being checked in every run.
  void check_failed_files() {
    const std::vector<ScrubFile*> order = ordered_by([&](const ScrubFile& file) -> std::optional<uint64_t> {
      constexpr uint64_t kAfterAllRuns = uint64_t{1} << 32;
      if (!file.is_failing()) return std::nullopt;
      if (!is_large(file)) return file.tried_run;
      if (!ScrubParts::can_split(*layout_of(file).function)) return 2 * kAfterAllRuns + file.size;
      return kAfterAllRuns + (parts_->lane_of(file) ? 0 : file.tried_run);
    });
    if (request_.time) deadline_ = (elapsed() + *request_.time) / 2;
    if (request_.share_percent) percent_ = *request_.share_percent / 2;
    may_stop_ = true;
    // A drive that was not mounted has failed all of its files. They would take many runs to pass again.
    for (std::span<ScrubFile* const> rest = order; is_limited_ && !rest.empty() && !is_late();)
      rest = share_->look_for_absent(rest);
    check(kAgain, order);
    if (percent_) {
      const uint64_t spent = std::exchange(share_->spent, 0);
      share_->spent = room_for(spent);  // what went past their half is not taken from the others
    }
  }

  // A file that keeps failing has its turn too, since half of a run may be too short for it.
  void check_in_turn() {
    deadline_ = request_.time;
    percent_ = request_.share_percent;
    may_stop_ = false;
    check(kInTurn, ordered_by([&](const ScrubFile& file) -> std::optional<uint64_t> {
            if (file.tried_run == state_.run) return std::nullopt;
            if (file.key == state_.bookmarks[kInTurn].key) return 0;
            return file.is_failing() ? 2 * uint64_t{file.tried_run} + 2 : 2 * uint64_t{file.passed_run} + 1;
          }));
  }

  void check(ScrubLane lane, std::span<ScrubFile* const> order) {
    FileQueue::Options options{kFromTheDisk, [this] {
                                 state_.flush();
                                 tally_.listener.on_waiting();
                                 stop_if_late();
                               }};
    if (deadline_) options.on_progress = [this](uint64_t /*bytes*/) { stop_if_late(); };
    const std::unique_ptr<FileQueue> queue = session_.storage().queue(std::move(options));
    size_t next = 0;
    try {
      for (bool has_room = true; has_room && next < order.size();) has_room = add(lane, order.subspan(next++), *queue);
      queue->finish();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kCancelled) throw;
      session_.check_not_cancelled();
      // Or new files, which go first, could leave too little time for this one in every run.
      const auto cut_off =
          std::ranges::find_if(order.first(next), [&](const ScrubFile* file) { return file->tried_run != state_.run; });
      if (lane == kInTurn && cut_off != order.first(next).end() && !parts_->lane_of(**cut_off))
        parts_->set_bookmark(kInTurn, **cut_off, date());
    }
  }

  // Starts on the first of these files. False if the lane has had its time or its share.
  bool add(ScrubLane lane, std::span<ScrubFile* const> files, FileQueue& queue) {
    ScrubFile& file = *files[0];
    if (may_stop_ && is_late()) return false;
    if (is_limited_) share_->measure_first(files);
    if (may_stop_ && room_for(1) == 0) return false;
    const std::string name(list_.name_of(file));
    const DigestLayout& layout = layout_of(file);
    if (ScrubParts::can_split(*layout.function) && !file.is_git_blob && is_large(file)) {
      queue.finish();
      return check_part(lane, file, name, layout);
    }
    // The first file in turn is always finished, so that every run gets somewhere.
    const bool is_lone =
        needs_guess(file) ||
        (deadline_ &&
         (!may_stop_ || (is_large(file) && (file.size >= kMinLoneSize || session_.server_storage() != nullptr))));
    if (is_lone) queue.finish();
    share_->spent += ScrubShare::cost_of(file);
    const auto done = [this, &file, &layout](const std::string& path, FileOutcome& outcome) {
      stop_if_late();
      if (file.is_git_blob) outcome = judge_.hash_git_blob(path, layout);
      conclude(file, path, layout, outcome, began_at_);
    };
    queue.add({.path = name,
               .function = file.is_git_blob ? nullptr : layout.function,
               .done = done,
               .has_expected_digest = true});
    if (is_lone) queue.finish();
    if (!may_stop_.exchange(true) && is_large(file) && is_late())
      tally_.note(name + ": its function cannot be computed in parts, so the run went past its time");
    return true;
  }

  bool check_part(ScrubLane lane, ScrubFile& file, const std::string& name, const DigestLayout& layout) {
    if (may_stop_ && is_late()) return false;
    tally_.listener.on_waiting();
    const uint64_t room = room_for(file.size);
    ScrubParts::Part part = parts_->read(lane, file, name, *layout.function, date(),
                                         [&](uint64_t bytes) { return bytes >= room || is_late(); });
    share_->spent += part.end - part.begin + kPageSize;
    may_stop_ = true;
    if (!part.outcome) {
      tally_.totals.bytes += part.end - part.begin;
      tally_.note(name + ": paused after " + human_size(part.end) + " of " + human_size(file.size));
      return false;
    }
    conclude(file, name, layout, *part.outcome, part.begun_at);
    tally_.totals.bytes -= part.begin;
    has_resumed_ = has_resumed_ || part.begin > 0;
    return true;
  }

  void conclude(ScrubFile& file, const std::string& name, const DigestLayout& layout, FileOutcome& outcome,
                int64_t begun_at) {
    Finding finding = judge_.judge(name, layout, list_.claim_of(file), file.is_exact, outcome).finding;
    if (needs_guess(file) && finding.status == Status::kUnchanged) settle_on(candidates_[0]);
    if (needs_guess(file) && finding.status == Status::kChanged && matches_by_another(file, finding.name))
      finding.status = Status::kUnchanged;
    if (finding.name != name) respelt_.emplace(name, &file);
    const bool is_absent =
        finding.status == Status::kMissing || (finding.error && !session_.storage().find(finding.name));
    if (!is_absent) parts_->forget(file);
    if (!finding.error) {
      tally_.count_file(outcome.output.size);
      share_->resize(file, outcome.output.size);
    }
    if (finding.status == Status::kUnchanged) {
      tally_.count_proof(layout_of(file).parts);
      file.passed_at = begun_at;
      file.passed_run = state_.run;
      file.outcome = Outcome::kSound;
    } else if (file.outcome != Outcome::kFailed) {
      file.outcome = is_absent ? Outcome::kAbsent : Outcome::kFailed;
    }
    file.tried_run = state_.run;
    state_.save(file);
    if (file.outcome == Outcome::kFailed) state_.flush();
    tally_.add(finding);
  }

  void reject_respelt_twins() {
    for (const Finding& twin : judge_.respelt_twins()) {
      for (auto [each, end] = respelt_.equal_range(twin.name); each != end; ++each) {
        each->second->outcome = Outcome::kFailed;
        state_.save(*each->second);
      }
      tally_.add(twin);
    }
  }

  ScrubTotals sum_up() {
    ScrubTotals totals;
    const ScrubFile* first_passed = nullptr;
    int64_t earliest = INT64_MAX, latest = INT64_MIN;
    for (const ScrubFile& file : list_.files) {
      totals.checked += file.tried_run == state_.run ? 1 : 0;
      if (file.is_failing()) {
        ++totals.failed;
        if (file.tried_run != state_.run)
          tally_.fail(std::string(list_.name_of(file)),
                      {ErrorKind::kIo, "it failed in an earlier run, and has not passed since"});
      } else if (file.passed_run == 0) {
        ++totals.never_checked;
      } else {
        if (first_passed == nullptr || file.passed_run < first_passed->passed_run) first_passed = &file;
        earliest = std::min(earliest, file.passed_at);
        latest = std::max(latest, file.passed_at);
      }
    }
    const int64_t now = date();
    if (latest > now + kClockSlackSeconds)
      tally_.note("some checks have dates in the future, so a clock is or was wrong");
    if (first_passed != nullptr && first_passed->passed_at <= now + kClockSlackSeconds)
      totals.oldest_age = std::chrono::seconds(std::max<int64_t>(0, now - earliest));
    if (totals.checked > 1 && tally_.totals.count(Status::kMissing) == totals.checked)
      tally_.note("none of the files was found; is their drive mounted, and do the names start at " + list_.folder +
                  "?");
    if (first_passed == nullptr && untagged_size_ > 0 && !request_.function.algorithm && tally_.has_only_mismatches())
      tally_.note(other_function_error(manifest_ + ": no digest matches", untagged_size_));
    static_cast<Totals&>(totals) = tally_.totals;
    totals.listed = list_.files.size();
    totals.is_complete = totals.checked == totals.listed && !has_resumed_;
    return totals;
  }

  bool is_large(const ScrubFile& file) const {
    return file.size != ScrubMark::kUnknownSize &&
           (file.size >= split_size_ || (file.size >= ReadLimit::kMinRate && parts_->lane_of(file)));
  }

  // Under a rate, what takes a second is large already.
  uint64_t choose_split_size() const {
    if (!is_limited_) return kMinSplitSizeWithNoLimit;
    return std::min(kMinSplitSize, session_.read_limit() ? 20 * session_.read_limit()->step() : UINT64_MAX);
  }

  uint64_t room_for(uint64_t wanted) {
    return percent_ ? share_->left_of(*percent_, wanted, [this] { return is_late(); }) : wanted;
  }

  int64_t date() const {
    return std::chrono::floor<std::chrono::seconds>(request_.clock.date()).time_since_epoch().count();
  }
  Seconds elapsed() const { return request_.clock.steady() - start_; }
  bool is_late() const { return deadline_ && elapsed() >= *deadline_; }
  void stop_if_late() const {
    if (may_stop_ && is_late()) throw Error(ErrorKind::kCancelled, "the time is up");
  }

  Session& session_;
  const ScrubRequest& request_;
  Tally tally_;
  const std::chrono::steady_clock::time_point start_ = request_.clock.steady();
  const int64_t began_at_ = date();
  const bool is_limited_ = request_.time || request_.share_percent;
  const uint64_t split_size_ = choose_split_size();
  const std::string manifest_ = session_.storage().urls().take(request_.manifest);

  CheckPolicy policy_{request_.function, session_};
  DigestLayouts layouts_{policy_, false};
  std::vector<Algorithm> candidates_;  // for the untagged digests, until a match leaves one
  size_t untagged_size_ = 0;
  FileJudge judge_{session_, {}, kFromTheDisk};
  std::multimap<std::string, ScrubFile*> respelt_;  // by their listed names

  ScrubState state_{manifest_, request_.state};
  ScrubList list_{{manifest_, request_.zero_terminated, policy_.is_plain(), request_.function.algorithm.has_value()},
                  session_,
                  tally_,
                  std::bind_front(&ScrubJob::admit, this)};
  std::optional<ScrubParts> parts_;
  std::optional<ScrubShare> share_;
  bool has_resumed_ = false;

  // The limits of the lane under way.
  std::optional<Seconds> deadline_;
  std::optional<double> percent_;
  std::atomic<bool> may_stop_ = false;
};

}  // namespace

ScrubTotals scrub_manifest(Session& session, const ScrubRequest& request, ManifestListener& listener) {
  if (request.time && !(request.time->count() > 0)) throw RequestError("a scrub's time must be more than 0");
  if (request.share_percent && !(*request.share_percent > 0 && *request.share_percent <= 100))
    throw RequestError("a scrub's share is a percentage that is more than 0 and at most 100");
  if (session.server_storage() != nullptr && is_folder_list(request.manifest))
    throw RequestError(request.manifest + ": a folder is checked on the machine that it is on");
  const ProgressScope progress(session, uint64_t{0});
  return ScrubJob(session, request, listener).run();
}

}  // namespace hopsum
