// Checks the files that lists name.
#include <algorithm>
#include <filesystem>

#include "manifest/file_judge.h"
#include "manifest/function_guess.h"
#include "manifest/list_formats.h"
#include "manifest/writer.h"
#include "storage/progress_scope.h"
#include "storage/url_rules.h"

namespace hopsum {
namespace {

// The check of one list.
class ListCheck : private ListSink {
 public:
  ListCheck(Session& session, const CheckRequest& request, const std::string& list, Tally& tally,
            ManifestWriter& converted)
      : session_(session), request_(request), list_(list), tally_(tally), converted_(converted) {}

  void run() {
    const Totals before = tally_.totals;
    read_list({list_, request_.zero_terminated, policy_.is_plain(), request_.function.algorithm.has_value()}, session_,
              *this);
    release_held();
    files_->finish();
    for (const Finding& twin : judge_.respelt_twins()) {
      if (!request_.ignores_missing) tally_.add(twin);
    }

    const auto has = [&](Status status) { return tally_.totals.count(status) > before.count(status); };
    if (has(Status::kUnchanged)) return;
    if (!has(Status::kChanged)) {
      throw Error(ErrorKind::kIo, list_ + ": no file was verified",
                  names_tensors_ && has(Status::kMissing) ? remedy::kTensors : "");
    }
    if (guess_ && !request_.function.algorithm)
      tally_.note(other_function_error(list_ + ": no digest matches", untagged_size_));
  }

 private:
  static bool is_untagged(const ListedFile& file) { return file.digests[0].tag.empty(); }

  void add_file(ListedFile file) override {
    try {
      file.name = session_.storage().urls().resolve(list_, file.name);
    } catch (const Error& error) {
      return add_finding({Status::kUnreadable, without_secrets(file.name), "", error});
    }
    names_tensors_ = names_tensors_ && file.name.find('#') != std::string::npos;
    judge_.note_listed(file.name);
    if (!guess_ && suits_a_guess(file, policy_)) {
      untagged_size_ = file.digests[0].digest.size();
      guess_.emplace(session_, FunctionGuess::Settings{policy_.candidates_for(untagged_size_, list_), untagged_size_,
                                                       request_.view, request_.caching});
      policy_.take_untagged_as(guess_->likeliest());
    }
    if (!guess_ || guess_->is_settled()) return check(std::move(file));
    held_.push_back(std::move(file));
    if (held_.size() == FunctionGuess::kFilesAtOnce) release_held();
  }

  void add_finding(Finding finding) override {
    release_held();
    files_->then([this, finding = std::move(finding)] { tally_.add(finding); });
  }
  void fail(const Error& error) override {
    release_held();
    files_->then([this, error] { tally_.fail("", error); });
  }
  void note(const std::string& message) override {
    files_->then([this, message] { tally_.note(message); });
  }

  // Tries to settle the function on the files that wait for that, and then checks them.
  void release_held() {
    if (held_.empty()) return;
    std::vector<std::string> paths;
    std::vector<const Bytes*> digests;
    for (ListedFile& file : held_) {
      if (!is_untagged(file) || file.digests[0].digest.size() != untagged_size_ || is_barred_input(file)) continue;
      paths.push_back(file.name);
      digests.push_back(&file.digests[0].digest);
    }
    const auto is_listed = [&](size_t index, ByteView digest) { return std::ranges::equal(digest, *digests[index]); };
    guess_->try_files(paths, is_listed);
    if (!guess_->is_settled() && respell(paths)) guess_->try_files(paths, is_listed);
    policy_.take_untagged_as(guess_->likeliest());
    if (guess_->is_settled()) layouts_.start_over();
    for (ListedFile& file : std::exchange(held_, {})) check(std::move(file));
  }

  // Whether any of them is another spelling of a file's name. If so, only those files are left.
  bool respell(std::vector<std::string>& paths) {
    std::vector<std::string> meant(paths.size());
    for (size_t index = 0; index < paths.size(); ++index) {
      try {
        const std::optional<std::string> other = judge_.respeller().find_meant(paths[index]);
        if (other && !session_.storage().find(paths[index])) meant[index] = *other;
      } catch (const Error& error) {
        if (error.ends_the_job()) throw;
      }
    }
    paths = std::move(meant);
    return !std::ranges::all_of(paths, &std::string::empty);
  }

  bool is_barred_input(const ListedFile& file) const {
    return file.name == "-" && (list_ == "-" || !request_.may_read_standard_input);
  }

  void check(ListedFile file) {
    const DigestLayout* layout = nullptr;
    try {
      if (is_barred_input(file))
        refuse(list_ == "-" ? "it names standard input, which is the list itself"
                            : "it names standard input; a file is ./-");
      layout = &layouts_[layouts_.number_of(file)];
    } catch (const Error& error) {
      const Error placed = error.about(file.line > 0 ? list_ + ": line " + std::to_string(file.line) : file.name);
      return files_->then([this, placed] { tally_.add({Status::kMalformed, list_, "", placed}); });
    }
    FileRequest::Done judge = [this, layout, claim = claim_of(file), is_exact = file.is_exact](const std::string& name,
                                                                                               FileOutcome& outcome) {
      report(name, *layout, claim, is_exact, outcome);
    };
    if (file.is_git_blob) {
      files_->then([this, judge, layout, name = std::move(file.name)] {
        FileOutcome outcome = judge_.hash_git_blob(name, *layout);
        judge(name, outcome);
      });
    } else if (std::optional<FileOutcome> read = guess_ ? guess_->take(file.name, *layout->function) : std::nullopt) {
      files_->then(
          [judge, name = std::move(file.name), outcome = std::move(*read)]() mutable { judge(name, outcome); });
    } else {
      files_->add({.path = std::move(file.name),
                   .function = layout->function,
                   .done = std::move(judge),
                   .has_expected_digest = true});
    }
  }

  void report(const std::string& name, const DigestLayout& layout, const Bytes& claim, bool is_exact,
              FileOutcome& outcome) {
    const auto [finding, output] = judge_.judge(name, layout, claim, is_exact, outcome);
    if (finding.status == Status::kMissing && request_.ignores_missing) return;
    if (!finding.error) tally_.count_file(outcome.output.size);
    if (finding.status == Status::kUnchanged) tally_.count_proof(layout.parts);
    if (finding.status == Status::kUnchanged && request_.converted) {
      converted_.check_is_not(finding.name);
      converted_.add(finding.name, HashOutput::of(copy_of(ByteView(output).subspan(layout.kt128_offset)), 0, {}));
    }
    tally_.add(finding);
  }

  Session& session_;
  const CheckRequest& request_;
  const std::string& list_;
  Tally& tally_;
  ManifestWriter& converted_;
  CheckPolicy policy_{request_.function, session_};
  DigestLayouts layouts_{policy_, request_.converted.has_value()};

  std::optional<FunctionGuess> guess_;  // from the first untagged line on
  std::vector<ListedFile> held_;
  size_t untagged_size_ = 0;
  bool names_tensors_ = true;

  FileJudge judge_{session_, request_.view, request_.caching};
  const std::unique_ptr<FileQueue> files_ =
      open_queue(session_, request_.view, {request_.caching, [this] { tally_.listener.on_waiting(); }});
};

// Adds up the sizes of the listed files, for the progress.
class ListMeasure : public ListSink {
 public:
  explicit ListMeasure(const std::atomic<bool>& stop) : stop_(stop) {}

  void add_file(ListedFile file) override {
    if (stop_) std::rethrow_exception(cancellation());
    std::error_code unknown;
    const uintmax_t size = file.size ? *file.size : std::filesystem::file_size(file.name, unknown);
    total += unknown ? 0 : size;
  }
  void add_finding(Finding /*finding*/) override {}
  void fail(const Error& /*error*/) override {}
  void note(const std::string& /*message*/) override {}

  uint64_t total = 0;

 private:
  const std::atomic<bool>& stop_;
};

uint64_t measure_listed(Session& session, const CheckRequest& request, const std::atomic<bool>& stop) {
  if (session.server_storage() != nullptr || !request.view.is_whole_file()) return 0;
  ListMeasure measure(stop);
  for (const std::string& list : request.manifests) {
    if (is_folder_list(list)) {
      measure.total += session.storage().measure({list}, {}, stop);
      continue;
    }
    if (std::error_code unknown; list == "-" || !std::filesystem::is_regular_file(list, unknown)) return 0;
    read_list({list, request.zero_terminated}, session, measure);
  }
  return measure.total;
}

}  // namespace

Totals check_manifests(Session& session, const CheckRequest& asked, ManifestListener& listener) {
  CheckRequest request = asked;
  session.storage().urls().take_all(request.manifests);
  if (request.manifests.empty()) throw RequestError("there is no manifest to check");
  if (request.converted && request.ignores_missing)
    throw RequestError("a list is converted only if none of its files is missing");
  if (const CheckPolicy policy(request.function, session); request.converted && !policy.is_plain())
    throw RequestError("a list with a key, a length, a customization or a domain byte cannot be converted");
  for (const std::string& list : request.manifests) {
    if (is_folder_list(list) &&
        (request.ignores_missing || session.server_storage() != nullptr || !request.view.is_whole_file()))
      throw RequestError(list + ": a folder is checked whole, and on the machine that it is on");
  }
  Tally tally(listener);
  ManifestWriter converted(request.converted, request.converted_format, HashFunction(Parameters()), tally);
  for (const std::string& list : request.manifests) converted.check_is_not(list);
  converted.check_is_no_data_in(request.manifests);
  const ProgressScope progress(session,
                               [&](const std::atomic<bool>& stop) { return measure_listed(session, request, stop); });
  for (const std::string& list : request.manifests)
    tally.attempt([&] { ListCheck(session, request, list, tally, converted).run(); });
  converted.commit_if_whole();
  return tally.totals;
}

}  // namespace hopsum
