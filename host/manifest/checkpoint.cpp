#include "manifest/checkpoint.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <map>
#include <tuple>

#include "checkpoint_files.h"
#include "checkpoint_json.h"
#include "input/file.h"

namespace hopsum {
namespace {

namespace fs = std::filesystem;
using checkpoint::Json;
using checkpoint::quote;

struct StoredTensor {
  uint64_t begin, end;
  std::string name;
  TensorForm form;
};

// A type's name has its width: BOOL, U8, BF16, F8_E4M3, F6_E2M3, C64. 0 if it has none.
uint64_t bits_of(std::string_view type) {
  uint64_t bits = type == "BOOL" ? 8 : 0;
  type.remove_prefix(std::min(type.size(), type.find_first_of("0123456789")));
  std::from_chars(type.data(), type.data() + type.size(), bits);
  return bits;
}

bool is_list_of_sizes(const Json& entry, const char* key) {
  const auto list = entry.find(key);
  return list != entry.end() && list->is_array() &&
         std::all_of(list->begin(), list->end(), [](const Json& each) { return each.is_number_unsigned(); });
}

StoredTensor stored_tensor(const std::string& name, const Json& entry, uint64_t data_size) {
  if (!is_list_of_sizes(entry, "shape") || !is_list_of_sizes(entry, "data_offsets") ||
      entry["data_offsets"].size() != 2 || !entry.contains("dtype") || !entry["dtype"].is_string())
    refuse("it needs a dtype, a shape and two data_offsets");
  const uint64_t begin = entry["data_offsets"][0], end = entry["data_offsets"][1];
  if (end < begin) refuse("it ends before it begins");
  if (end > data_size)
    refuse("it ends " + std::to_string(end - data_size) + " bytes past the end of the file, which may be cut short");

  uint64_t bits = bits_of(entry["dtype"].get_ref<const std::string&>());
  if (bits == 0) refuse("its dtype " + quote(entry["dtype"]) + " is unknown");
  for (const uint64_t extent : entry["shape"]) {
    if (__builtin_mul_overflow(bits, extent, &bits)) refuse("its shape is too large");
  }
  if (bits % 8 != 0 || bits / 8 != end - begin)
    refuse("its range has " + std::to_string(end - begin) + " bytes, and its shape and type make " +
           (bits % 8 == 0 ? std::to_string(bits / 8) : std::to_string(bits) + " bits"));
  return {begin, end, name, {entry["dtype"].get<std::string>(), entry["shape"].get<std::vector<uint64_t>>()}};
}

Bytes read_header(const Source& file) {
  if (!file.size()) refuse("it has no size");
  std::array<uint8_t, 8> start{};
  if (*file.size() < start.size()) refuse("it is too short to be a safetensors file");
  file.read(0, start);
  uint64_t size = 0;
  for (size_t index = start.size(); index-- > 0;) size = size << 8 | start[index];
  if (chars_of(start) == "version ") refuse("it is a Git LFS pointer, and not the weights; run git lfs pull");
  if (size > checkpoint::kMaxJsonSize) refuse("it is not a safetensors file");
  if (size > *file.size() - start.size()) refuse("its header goes past the end of the file, which may be cut short");
  Bytes header(size);
  file.read(start.size(), header);
  return header;
}

// The tensors must cover the data exactly, so that no byte is in two digests or in none.
Shard read_shard(const std::shared_ptr<Source>& file) {
  const Bytes header = read_header(*file);
  const uint64_t start = 8 + header.size(), data_size = *file->size() - start;
  std::vector<StoredTensor> stored;
  checkpoint::parse_members(header, 1, [&](const std::string& /*top*/, const std::string& name, const Json& entry) {
    if (name == "__metadata__") return;
    stored.push_back(with_error_prefix("tensor " + quote(name), [&] { return stored_tensor(name, entry, data_size); }));
  });
  std::ranges::sort(stored, {}, [](const StoredTensor& each) { return std::tie(each.begin, each.end, each.name); });

  Shard shard{{}, {{file, start, data_size}, {}}};
  uint64_t position = 0;
  for (StoredTensor& tensor : stored) {
    if (tensor.begin < position) refuse("tensor " + quote(tensor.name) + " overlaps " + quote(shard.names.back()));
    if (tensor.begin > position) refuse("tensor " + quote(tensor.name) + " comes after bytes that are in no tensor");
    shard.names.push_back(std::move(tensor.name));
    shard.forms.push_back(std::move(tensor.form));
    shard.tensors.lengths.push_back(tensor.end - tensor.begin);
    position = tensor.end;
  }
  if (position < data_size) refuse("its last " + std::to_string(data_size - position) + " bytes are in no tensor");
  return shard;
}

}  // namespace

std::shared_ptr<Source> CheckpointPlace::open(const std::string& path, Caching caching) const {
  std::error_code ignored;
  if (fs::is_other(path, ignored)) refuse("it is not a regular file");
  return File::open(path, NameOrigin::kFoundLink, caching);
}

Bytes CheckpointPlace::read(const std::string& path, size_t limit) const {
  return read_whole(*File::open(path, NameOrigin::kFoundLink), limit);
}

bool CheckpointPlace::is_folder(const std::string& path) const {
  std::error_code ignored;  // opening it gives the reason
  return fs::is_directory(path, ignored);
}

std::vector<CheckpointPlace::Entry> CheckpointPlace::list(const std::string& folder) const {
  std::vector<Entry> entries;
  std::error_code failure, ignored;
  for (fs::directory_iterator entry(folder, failure); !failure && entry != fs::end(entry); entry.increment(failure))
    entries.push_back({entry->path().filename(), fs::is_directory(entry->symlink_status(ignored))});
  if (failure) throw system_error(failure.value(), folder);
  return entries;
}

std::string for_each_shard(const std::string& path, const std::function<void(const Shard&)>& visit, Caching caching,
                           const CheckpointPlace& place) {
  std::map<std::string, const std::string*> homes;
  const checkpoint::ChosenFiles files = checkpoint::choose_files(path, place);
  for (const auto& entry : files) {
    const std::string& name = entry.first;
    with_error_prefix(name, [&] {
      const std::shared_ptr<Source> file = place.open(name, caching);
      Shard shard = read_shard(file);
      shard.path = name;
      for (std::string& tensor : shard.names) {
        tensor.insert(0, entry.second.prefix);
        const auto [home, is_new] = homes.emplace(tensor, &name);
        if (!is_new)
          refuse("tensor " + quote(tensor) + (home->second == &name ? " comes twice" : " is also in " + *home->second));
      }
      for (const std::string& tensor : entry.second.indexed) {
        if (const auto home = homes.find(entry.second.prefix + tensor); home == homes.end() || home->second != &name)
          refuse("tensor " + quote(tensor) + " is not in it, though the index says so");
      }
      visit(shard);
      file->check_unchanged();
    });
  }
  if (homes.empty()) refuse(path + ": it holds no tensor");
  return checkpoint::note_on_other_files(path, files, place);
}

}  // namespace hopsum
