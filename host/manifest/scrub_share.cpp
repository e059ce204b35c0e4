#include "manifest/scrub_share.h"

#include <algorithm>

#include "storage/storage.h"

namespace hopsum {
namespace {

constexpr size_t kLookedUpAtOnce = 256;

}  // namespace

ScrubShare::ScrubShare(Session& session, ScrubList& list, ScrubState& state)
    : session_(session), list_(list), state_(state) {
  for (const ScrubFile& file : list.files) known_cost_ += cost_of(file);
}

void ScrubShare::resize(ScrubMark& file, uint64_t size) {
  known_cost_ -= cost_of(file);
  file.size = size;
  known_cost_ += cost_of(file);
}

void ScrubShare::look_up(const std::vector<ScrubFile*>& files) {
  session_.check_not_cancelled();
  std::vector<std::optional<PathStatus>> found(files.size());
  std::make_shared<IoTasks>(session_)->for_each(files.size(), [&](size_t index) {
    found[index] = session_.storage().find(std::string(list_.name_of(*files[index])));
    return 0;
  });
  for (size_t index = 0; index < files.size(); ++index) {
    ScrubFile& file = *files[index];
    file.is_measured = true;
    if (!found[index]) continue;
    resize(file, found[index]->version.size());
    if (file.outcome == ScrubMark::Outcome::kAbsent) file.outcome = ScrubMark::Outcome::kSound;
    state_.save(file);
  }
}

void ScrubShare::measure_first(std::span<ScrubFile* const> files) {
  if (!lacks_size(*files[0])) return;
  std::vector<ScrubFile*> some;
  std::ranges::copy_if(files.first(std::min(files.size(), kLookedUpAtOnce)), std::back_inserter(some),
                       [](const ScrubFile* file) { return lacks_size(*file); });
  look_up(some);
}

std::span<ScrubFile* const> ScrubShare::look_for_absent(std::span<ScrubFile* const> files) {
  const size_t count = std::min(files.size(), kLookedUpAtOnce);
  std::vector<ScrubFile*> some;
  std::ranges::copy_if(files.first(count), std::back_inserter(some),
                       [](const ScrubFile* file) { return file->outcome == ScrubMark::Outcome::kAbsent; });
  look_up(some);
  return files.subspan(count);
}

uint64_t ScrubShare::left_of(double percent, uint64_t wanted, const std::function<bool()>& is_late) {
  while (true) {
    // Rounded up, so that the shares of all runs are never less than the whole.
    const double share = static_cast<double>(known_cost_) * percent / 100;
    auto whole = static_cast<uint64_t>(share);
    if (static_cast<double>(whole) < share) ++whole;
    const uint64_t left = whole - std::min(whole, spent);
    if (left >= wanted || next_ == list_.files.size() || is_late()) return std::min(left, wanted);
    std::vector<ScrubFile*> some;
    for (; next_ < list_.files.size() && some.size() < kLookedUpAtOnce; ++next_) {
      if (lacks_size(list_.files[next_])) some.push_back(&list_.files[next_]);
    }
    look_up(some);
  }
}

}  // namespace hopsum
