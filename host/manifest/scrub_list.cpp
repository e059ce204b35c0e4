#include "manifest/scrub_list.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <filesystem>

#include "core/batch_plan.h"
#include "manifest/list_loader.h"
#include "storage/storage.h"
#include "support/ascii.h"
#include "support/url.h"

namespace hopsum {
namespace {

constexpr uint32_t kFreeSlot = UINT32_MAX;
constexpr size_t kKeysAtOnce = 4096;

}  // namespace

ScrubList::ScrubList(const ListRequest& request, Session& session, Tally& tally, Admit admit)
    : path(request.path),
      folder(with_slash(std::filesystem::path(session.storage().absolute(".")).lexically_normal())),
      session_(session),
      tally_(tally),
      admit_(std::move(admit)) {
  read_list(request, session, *this);
  if (files.empty()) throw Error(ErrorKind::kIo, path + ": no file was verified");
  if (files.size() >= kFreeSlot) throw Error(ErrorKind::kLimit, path + ": it lists too many files for one scrub");
  session.for_each((files.size() + kKeysAtOnce - 1) / kKeysAtOnce, [&](size_t part) {
    const std::span rest = std::span(files).subspan(part * kKeysAtOnce);
    make_keys(rest.first(std::min(kKeysAtOnce, rest.size())));
  });
  slots_.assign(std::bit_ceil(2 * files.size()), kFreeSlot);
  uint32_t count = 0;
  for (const ScrubFile& file : files) {
    uint32_t& slot = slot_of(file.key);
    if (slot != kFreeSlot) continue;
    slot = count++;
    files[slot] = file;
  }
  files.resize(count);
}

void ScrubList::add_file(ListedFile file) {
  session_.check_not_cancelled();
  std::optional<uint32_t> layout;
  try {
    layout = admit_(file);
  } catch (const Error& error) {
    if (error.remedy() == remedy::kScrubState) throw;
    return reject_line(path, file, error, tally_);
  }
  if (!layout) return;
  const Bytes claim = hopsum::claim_of(file);
  files.push_back({{},
                   file.is_git_blob,
                   file.is_exact,
                   false,
                   *layout,
                   static_cast<uint32_t>(file.name.size()),
                   static_cast<uint32_t>(claim.size()),
                   text_.size()});
  text_.append(file.name).append(chars_of(claim));
}

void ScrubList::make_keys(std::span<ScrubFile> some) const {
  std::string text;
  std::vector<uint32_t> lengths;
  lengths.reserve(some.size());
  for (const ScrubFile& file : some) {
    const size_t start = text.size();
    std::string_view name = name_of(file);
    take_prefix(name, "./");
    if (!name.starts_with('/') && !is_url(name)) text += folder;
    text.append(name).append(1, '\0').append(chars_of(claim_of(file)));
    lengths.push_back(text.size() - start);
  }
  const Bytes keys = hash_batch(unpack(bytes_of(text).data(), lengths), {kKt128, sizeof(ScrubMark::Key)});
  for (size_t index = 0; index < some.size(); ++index)
    std::memcpy(some[index].key.data(), &keys[index * sizeof(ScrubMark::Key)], sizeof(ScrubMark::Key));
}

uint32_t& ScrubList::slot_of(const ScrubMark::Key& key) {
  size_t place = 0;
  std::memcpy(&place, key.data(), sizeof place);
  for (;; ++place) {
    uint32_t& slot = slots_[place & (slots_.size() - 1)];
    if (slot == kFreeSlot || files[slot].key == key) return slot;
  }
}

ScrubFile* ScrubList::find(const ScrubMark::Key& key) {
  const uint32_t slot = slot_of(key);
  return slot == kFreeSlot ? nullptr : &files[slot];
}

}  // namespace hopsum
