#include "manifest/scrub_parts.h"

#include "image/map_write.h"

namespace hopsum {
namespace {

// One restart may be chance, such as a chmod.
constexpr uint32_t kRestartsToOverrun = 2;

struct PartIsDone {};

}  // namespace

ScrubParts::ScrubParts(Session& session, ScrubState& state, ScrubList& list, Tally& tally)
    : session_(session), state_(state), tally_(tally) {
  for (const ScrubLane lane : {kInTurn, kAgain}) {
    state.guard([&] { maps_[lane].emplace(state.path() + (lane == kInTurn ? ".next" : ".again"), kLeavesWork); });
    if (list.find(state.bookmarks[lane].key) == nullptr) state.bookmarks[lane] = {};
    maps_[lane]->keep(maps_[lane]->is_kept() && state.bookmarks[lane].key != ScrubMark::Key());
  }
}

std::optional<ScrubLane> ScrubParts::lane_of(const ScrubMark& file) const {
  for (const ScrubLane lane : {kAgain, kInTurn}) {
    if (state_.bookmarks[lane].key == file.key) return lane;
  }
  return std::nullopt;
}

void ScrubParts::empty_map(ScrubLane lane) {
  state_.guard(
      [&] { check_system(ftruncate(maps_[lane]->descriptor(), kMapMagic.size()), maps_[lane]->path().c_str()); });
  maps_[lane]->keep(false);
}

// The map goes first, so that no kill can leave one file's leaves under another's bookmark.
void ScrubParts::set_bookmark(ScrubLane lane, const ScrubMark& file, int64_t now) {
  empty_map(lane);
  state_.bookmarks[lane] = {file.key, now};
  state_.save_members();
}

void ScrubParts::forget(const ScrubMark& file) {
  while (const std::optional<ScrubLane> lane = lane_of(file)) set_bookmark(*lane, {}, 0);
}

ScrubParts::Part ScrubParts::read(ScrubLane lane, const ScrubMark& file, const std::string& name,
                                  const HashFunction& function, int64_t now, const IsSpent& is_spent) {
  const ScrubLane held = lane_of(file).value_or(lane);
  for (bool is_fresh = false;; is_fresh = true) {
    try {
      return try_reading(lane, file, name, function, now, is_spent);
    } catch (const Error& error) {
      if (error.ends_the_job() || error.remedy() == remedy::kScrubState) throw;
      if (!std::string_view(error.what()).starts_with(maps_[held]->path())) return {FileOutcome{error, {}, {}}};
      // The map is damaged, or cannot be written. That is no fault of the file's.
      empty_map(held);
      if (is_fresh) state_.guard([] { throw; });
      tally_.note(resume_note(name, 0, error.what()));
    }
  }
}

ScrubParts::Part ScrubParts::try_reading(ScrubLane lane, const ScrubMark& file, const std::string& name,
                                         const HashFunction& function, int64_t now, const IsSpent& is_spent) {
  const std::shared_ptr<Image> image = open_image(session_, name, NameOrigin::kGiven, Caching::kDirectIfAble);
  image->layers[0].version = image->layers[0].version.on_any_mount();  // since the machine may restart between runs
  // Only now, so that a night on which the drive is not mounted costs no other file its bookmark.
  if (!lane_of(file)) set_bookmark(lane, file, now);
  const ScrubLane held = *lane_of(file);
  ScrubState::Bookmark& bookmark = state_.bookmarks[held];
  const bool has_earlier_part = maps_[held]->is_kept();
  maps_[held]->keep();
  Part part;
  const auto on_resume = [&](uint64_t offset, const std::string& why_over) {
    if (has_earlier_part) tally_.note(resume_note(name, offset, why_over));
    if (!why_over.empty()) bookmark = {bookmark.key, now, bookmark.restarts + (has_earlier_part ? 1 : 0)};
    state_.save_members();
    part = {std::nullopt, offset, offset, bookmark.begun_at};
  };
  const auto on_leaves = [&](uint64_t end) {
    part.end = end;
    const bool must_finish = lane == kInTurn && part.begin == 0 && bookmark.restarts >= kRestartsToOverrun;
    if (!must_finish && end + kChunkSize <= image->size.value_or(0) && is_spent(end - part.begin)) throw PartIsDone();
  };
  try {
    HashOutput inner = hash_with_map(*image, *function.unkeyed(), *maps_[held], {true, on_resume, true, on_leaves});
    part.end = inner.size;
    part.outcome = {{}, function.apply_key(std::move(inner)), {}};
    return part;
  } catch (const PartIsDone&) {
    return part;
  }
}

}  // namespace hopsum
