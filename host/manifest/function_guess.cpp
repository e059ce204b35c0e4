#include "manifest/function_guess.h"

#include <algorithm>

#include "storage/daemons.h"

namespace hopsum {
namespace {

// Computing every candidate is many times slower than computing one. So a larger file is first hashed with the
// likeliest alone, and read again only if that does not match.
constexpr uint64_t kMaxSizeForAll = uint64_t{4} << 20;

}  // namespace

FunctionGuess::FunctionGuess(Session& session, Settings settings) : session_(session), settings_(std::move(settings)) {}

void FunctionGuess::try_files(const std::vector<std::string>& paths, const IsListed& is_listed, bool only_regular) {
  hashed_.clear();
  const std::vector<Algorithm> all = settings_.candidates;
  std::vector<size_t> batch;
  std::vector<std::pair<uint64_t, size_t>> large;
  for (size_t index = 0; index < paths.size() && !is_settled_; ++index) {
    // Asking a daemon about each file would take longer than hashing it.
    if (session_.server_storage() != nullptr) {
      if (!paths[index].empty()) large.emplace_back(0, index);
      continue;
    }
    const std::optional<PathStatus> status = session_.storage().find(paths[index] == "-" ? "/dev/stdin" : paths[index]);
    if (!status || (only_regular && !S_ISREG(status->mode))) continue;
    // A pipe can be read only once. An image's file may be much smaller than its disk.
    const bool can_be_read_again = paths[index] != "-" && (S_ISREG(status->mode) || S_ISBLK(status->mode));
    if (can_be_read_again && (status->version.size() > kMaxSizeForAll || settings_.view.format != ImageFormat::kRaw)) {
      large.emplace_back(status->version.size(), index);
      continue;
    }
    batch.push_back(index);
    if (batch.size() < batch_size_) continue;
    hash_with(all, std::exchange(batch, {}), paths, is_listed);
    batch_size_ = std::min(2 * batch_size_, kFilesAtOnce);
  }
  hash_with(all, std::exchange(batch, {}), paths, is_listed);

  std::ranges::sort(large);
  for (const auto& [size, index] : large) {
    batch.push_back(index);
    if (batch.size() < std::max<size_t>(batch_size_, session_.options().threads) && index != large.back().second)
      continue;
    hash_with(std::span(all).first(1), batch, paths, is_listed);
    hash_with(std::span(all).subspan(1), std::exchange(batch, {}), paths, is_listed);
    batch_size_ = std::min(2 * batch_size_, kFilesAtOnce);
  }
}

void FunctionGuess::hash_with(std::span<const Algorithm> algorithms, std::span<const size_t> indices,
                              const std::vector<std::string>& paths, const IsListed& is_listed) {
  if (is_settled_ || indices.empty()) return;
  const Algorithm together = several_of(algorithms);
  const size_t length = together.has_fixed_length() ? together.default_length : kLengthAmongSeveral;
  const auto function = std::make_shared<const HashFunction>(Parameters{together, length});
  if (session_.daemons() != nullptr) session_.daemons()->check(function->parameters());
  const std::unique_ptr<FileQueue> queue = open_queue(session_, settings_.view, {settings_.caching});
  for (const size_t index : indices) {
    const auto done = [&, index](const std::string& path, FileOutcome& outcome) {
      if (outcome.error) return;
      Hashed& hashed = hashed_[path];
      hashed.size = outcome.output.size;
      for (const OutputPart& part : members_of(together)) {
        const Bytes& digest = hashed.digests[part.algorithm.id] =
            outcome.output.first(part.algorithm == together ? length : part.length);
        if (is_settled_ || !is_listed(index, ByteView(digest).first(settings_.digest_size))) continue;
        settings_.candidates = {part.algorithm};
        is_settled_ = true;
      }
    };
    queue->add({.path = paths[index], .function = function, .done = done, .has_expected_digest = true});
  }
  queue->finish();
}

std::optional<FileOutcome> FunctionGuess::take(const std::string& path, const HashFunction& function) {
  const auto node = hashed_.empty() ? decltype(hashed_)::node_type() : hashed_.extract(path);
  if (!node) return std::nullopt;
  const Hashed& hashed = node.mapped();
  Bytes output;
  for (const OutputPart& part : members_of(function.parameters().algorithm)) {
    const auto digest = hashed.digests.find(part.algorithm.id);
    if (digest == hashed.digests.end()) return std::nullopt;
    output.insert(output.end(), digest->second.begin(), digest->second.end());
  }
  if (output.size() < function.parameters().length) return std::nullopt;
  return FileOutcome{{}, HashOutput::of(std::move(output), hashed.size, {}), {}};
}

}  // namespace hopsum
