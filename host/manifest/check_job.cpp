// Checks the files that manifests list.
#include <fmt/format.h>

#include <filesystem>

#include "image/image.h"
#include "manifest/reader.h"
#include "manifest/respelling.h"
#include "manifest/writer.h"
#include "storage/function_policy.h"
#include "storage/progress_scope.h"

namespace hopsum {
namespace {

constexpr size_t kSha256Size = 32;

// Gives the SHA-256 digest, and then the KT128 one.
class BothDigests : public SerialHash {
 public:
  explicit BothDigests(std::shared_ptr<SerialHash> sha256) : sha256_(std::move(sha256)) {}

  void on_bytes(ByteView bytes) override {
    sha256_->on_bytes(bytes);
    kt128_.absorb(bytes);
  }

  Bytes finish() override {
    Bytes digests = sha256_->finish();
    digests.resize(kSha256Size + kKt128.default_length);
    kt128_.finish();
    kt128_.squeeze(MutableBytes(digests).subspan(kSha256Size));
    return digests;
  }

 private:
  const std::shared_ptr<SerialHash> sha256_;
  Hasher kt128_;
};

class CheckJob {
 public:
  CheckJob(Session& session, const CheckRequest& request, ManifestListener& listener)
      : session_(session), request_(request), tally_(listener) {}

  Totals run() {
    for (const std::string& list : request_.manifests) converted_.check_is_not(list);
    const ProgressScope progress(session_, std::bind_front(&CheckJob::measure, this));
    for (const std::string& list : request_.manifests) tally_.attempt([&] { check(list); });
    converted_.commit_if_whole();
    return tally_.totals;
  }

 private:
  uint64_t measure(const std::atomic<bool>& stop) const {
    if (session_.server_storage() != nullptr || !request_.view.is_whole_file()) return 0;
    uint64_t total = 0;
    for (const std::string& list : request_.manifests) {
      std::error_code unknown;
      if (list == "-" || !std::filesystem::is_regular_file(list, unknown)) return 0;
      const auto add = [&](const ManifestLine& line) {
        if (stop) std::rethrow_exception(cancellation());
        const uintmax_t size = std::filesystem::file_size(line.name, unknown);
        total += unknown ? 0 : size;
      };
      read_manifest(list, request_.zero_terminated, add, [](const Error& /*error*/) {});
    }
    return total;
  }

  // Throws with the cause if the line cannot be checked.
  std::shared_ptr<const HashFunction> function_for(const ManifestLine& line) {
    if (!request_.sha256) return policy_.function_for(line.tag, line.digest.size());
    if (!line.tag.empty() && !is_sha256(line.tag))
      refuse(fmt::format("it is tagged {:.40}, but sha256 was asked for", line.tag));
    if (line.digest.size() != kSha256Size)
      refuse(fmt::format("its digest has {} bytes, and one of SHA-256 has 32", line.digest.size()));
    return sha256_;
  }

  void check(const std::string& list) {
    const Totals before = tally_.totals;
    const std::unique_ptr<FileQueue> files =
        open_queue(session_, request_.view, {request_.caching, [this] { tally_.listener.on_waiting(); }});
    size_t untagged_size = 0;
    bool names_tensors = true;
    const auto add = [&](ManifestLine line) {
      if (line.name == "-" && list == "-") refuse("it names standard input, which is the list itself");
      if (line.name == "-" && !request_.may_read_standard_input) refuse("it names standard input; a file is ./-");
      const std::shared_ptr<const HashFunction> function = function_for(line);
      names_tensors = names_tensors && line.name.find('#') != std::string::npos;
      untagged_size = line.tag.empty() ? line.digest.size() : 0;
      files->add({std::move(line.name), NameOrigin::kGiven, function,
                  [this, function, expected = std::move(line.digest)](const std::string& name, FileOutcome& outcome) {
                    judge(name, function, expected, outcome);
                  }});
    };
    read_manifest(list, request_.zero_terminated, add, [&](const Error& error) {
      files->then([this, &list, error] { tally_.add({Status::kMalformed, list, "", error}); });
    });
    files->finish();

    const auto has = [&](Status status) { return tally_.totals.count(status) > before.count(status); };
    if (has(Status::kUnchanged)) return;
    if (!has(Status::kChanged)) {
      throw Error(ErrorKind::kIo, list + ": no file was verified",
                  names_tensors && has(Status::kMissing) ? remedy::kTensors : "");
    }
    if (!request_.sha256) tally_.note(other_function_error(list + ": every line failed", untagged_size));
  }

  void judge(std::string name, const std::shared_ptr<const HashFunction>& function, const Bytes& expected,
             FileOutcome& outcome) {
    const auto is_missing = [&] { return outcome.error && outcome.error->kind() == ErrorKind::kNotFound; };
    if (is_missing()) try_other_spellings(function, name, outcome);
    if (is_missing() && request_.ignores_missing) return;
    if (outcome.error)
      return tally_.add({is_missing() ? Status::kMissing : Status::kUnreadable, std::move(name), "", outcome.error});
    const bool is_unchanged = matches(outcome.output, expected);
    tally_.count_file(outcome.output.size);
    if (is_unchanged && request_.converted) {
      converted_.check_is_not(name);
      converted_.add(name, outcome.output);
    }
    tally_.add({is_unchanged ? Status::kUnchanged : Status::kChanged, std::move(name)});
  }

  // Where a name is of no file, but is another spelling of one, that file takes its place.
  void try_other_spellings(const std::shared_ptr<const HashFunction>& function, std::string& name,
                           FileOutcome& outcome) {
    try {
      const std::optional<std::string> meant = respeller_.find_meant(name);
      if (!meant) return;
      name = *meant == "-" ? "./-" : *meant;
      respelt_->add({name, NameOrigin::kGiven, function,
                     [&](const std::string& /*name*/, FileOutcome& found) { outcome = std::move(found); }});
      respelt_->finish();
    } catch (const Error& error) {
      if (error.ends_the_job()) throw;
      outcome.error = error;
    }
  }

  Session& session_;
  const CheckRequest& request_;
  Tally tally_;
  CheckPolicy policy_{request_.function, session_};
  const std::shared_ptr<const HashFunction> sha256_ = std::make_shared<const HashFunction>(
      [this] { return request_.converted ? std::make_shared<BothDigests>(request_.sha256()) : request_.sha256(); });
  ManifestWriter converted_{request_.converted, request_.converted_format, HashFunction(Parameters()), tally_};
  Respeller respeller_{session_.storage()};
  const std::unique_ptr<FileQueue> respelt_ = open_queue(session_, request_.view, {request_.caching});
};

}  // namespace

Totals check_manifests(Session& session, const CheckRequest& request, ManifestListener& listener) {
  if (request.manifests.empty()) throw RequestError("there is no manifest to check");
  if (request.converted && (!request.sha256 || request.ignores_missing))
    throw RequestError("only a list of SHA-256 digests is converted, and only if none of its files is missing");
  if (request.sha256 && (session.daemons() != nullptr || session.options().backend == Backend::kGpu))
    throw RequestError("SHA-256 runs only on this process's CPU");
  return CheckJob(session, request, listener).run();
}

}  // namespace hopsum
