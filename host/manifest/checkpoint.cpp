#include "manifest/checkpoint.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>
#include <tuple>

#include "input/file.h"

namespace hopsum {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using Event = Json::parse_event_t;

constexpr uint64_t kMaxJsonSize = 100'000'000;  // the format's own limit on a header
constexpr int kMaxDepth = 16;
constexpr std::string_view kShardSuffix = ".safetensors", kIndexSuffix = ".safetensors.index.json";

// Each file of a checkpoint, with the tensors that its index puts there.
using Shards = std::map<std::string, std::vector<std::string>>;

struct StoredTensor {
  uint64_t begin, end;
  std::string name;
};

// With its control characters escaped.
std::string quote(const std::string& name) { return Json(name).dump(-1, ' ', true, Json::error_handler_t::replace); }

// Gives `take` each member at `depth`, with the name of the top one that holds it, and keeps none of them.
void parse_members(
    ByteView text, int depth,
    const std::function<void(const std::string& top, const std::string& name, const Json& value)>& take) {
  std::string top, name;
  const auto on_event = [&](int at, Event event, Json& value) {
    if (at > kMaxDepth) refuse("its JSON is nested too deeply");
    if (at == 0 && (event == Event::array_start || event == Event::value)) refuse("its JSON is not an object");
    if (event == Event::key && at == 1) top = value;
    if (event == Event::key && at == depth) name = value;
    if (at != depth || (event != Event::value && event != Event::object_end && event != Event::array_end)) return true;
    take(top, name, value);
    return false;
  };
  try {
    std::ignore = Json::parse(text.begin(), text.end(), on_event);
  } catch (const Json::parse_error& error) {
    refuse("its JSON is broken at byte " + std::to_string(error.byte));
  } catch (const Json::out_of_range&) {
    refuse("its JSON has a number that is too large");
  }
}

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
  return {begin, end, name};
}

Bytes read_header(const File& file) {
  if (!file.size()) refuse("it has no size");
  std::array<uint8_t, 8> start{};
  if (*file.size() < start.size()) refuse("it is too short to be a safetensors file");
  file.read(0, start);
  uint64_t size = 0;
  for (size_t index = start.size(); index-- > 0;) size = size << 8 | start[index];
  if (chars_of(start) == "version ") refuse("it is a Git LFS pointer, and not the weights; run git lfs pull");
  if (size > kMaxJsonSize) refuse("it is not a safetensors file");
  if (size > *file.size() - start.size()) refuse("its header goes past the end of the file, which may be cut short");
  Bytes header(size);
  file.read(start.size(), header);
  return header;
}

// The tensors must cover the data exactly, so that no byte is in two digests or in none.
Shard read_shard(const std::shared_ptr<File>& file) {
  const Bytes header = read_header(*file);
  const uint64_t start = 8 + header.size(), data_size = *file->size() - start;
  std::vector<StoredTensor> stored;
  parse_members(header, 1, [&](const std::string& /*top*/, const std::string& name, const Json& entry) {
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
    shard.tensors.lengths.push_back(tensor.end - tensor.begin);
    position = tensor.end;
  }
  if (position < data_size) refuse("its last " + std::to_string(data_size - position) + " bytes are in no tensor");
  return shard;
}

Shards shards_of_index(const fs::path& index) {
  Shards shards;
  const auto take = [&](const std::string& top, const std::string& name, const Json& file) {
    if (top != "weight_map") return;
    const fs::path relative = file.is_string() ? file.get<std::string>() : "";
    if (relative.empty() || relative.is_absolute() || std::ranges::count(relative, fs::path("..")) > 0 ||
        relative.native().find('\0') != std::string::npos)
      refuse("tensor " + quote(name) + ": its file must be in or below the index's folder");
    shards[(index.parent_path() / relative.lexically_normal()).native()].push_back(name);
  };
  with_error_prefix(index, [&] {
    parse_members(read_whole(*File::open(index, NameOrigin::kFoundLink), kMaxJsonSize), 2, take);
    if (shards.empty()) refuse("it has no weight_map, so it is no checkpoint's index");
  });
  return shards;
}

// With no index, only names like model-00002-of-00004.safetensors can show that a file is missing.
void check_numbering(const Shards& shards) {
  constexpr std::string_view kPattern = "-00000-of-00000.safetensors";
  std::map<std::pair<std::string_view, size_t>, size_t> found;
  for (const auto& [path, names] : shards) {
    if (path.size() < kPattern.size()) continue;
    const std::string_view stem(path.data(), path.size() - kPattern.size()), end(&path[stem.size()], kPattern.size());
    size_t total = 0;
    if (end.substr(6, 4) == "-of-" && std::from_chars(&end[10], &end[15], total).ptr == &end[15])
      ++found[{stem, total}];
  }
  for (const auto& [series, count] : found) {
    if (count < series.second)
      throw Error(ErrorKind::kNotFound, std::string(series.first) + "-*: only " + std::to_string(count) + " of its " +
                                            std::to_string(series.second) + " shards are there");
  }
}

Shards shards_of_folder(const std::string& folder) {
  Shards shards;
  std::set<std::string> indexes;
  std::error_code failure;
  for (fs::directory_iterator entry(folder, failure); !failure && entry != fs::end(entry); entry.increment(failure)) {
    const std::string name = entry->path().filename();
    if (name.starts_with('.')) continue;  // such as the "._" files that macOS adds
    if (name.ends_with(kIndexSuffix)) indexes.insert(entry->path());
    if (name.ends_with(kShardSuffix)) shards[entry->path()];
  }
  if (failure) throw system_error(failure.value(), folder);
  if (indexes.size() > 1) refuse(folder + ": it has several indexes; name one, such as " + *indexes.begin());
  if (!indexes.empty()) return shards_of_index(*indexes.begin());
  if (shards.empty()) throw Error(ErrorKind::kNotFound, folder + ": it has no safetensors file");
  check_numbering(shards);
  return shards;
}

Shards shards_of(const std::string& path) {
  std::error_code ignored;  // opening it gives the reason
  if (fs::is_directory(path, ignored)) return shards_of_folder(path);
  return path.ends_with(".json") ? shards_of_index(path) : Shards{{path, {}}};
}

std::shared_ptr<File> open_shard(const std::string& path, Caching caching) {
  std::error_code ignored;
  if (fs::is_other(path, ignored)) refuse("it is not a regular file");
  return File::open(path, NameOrigin::kFoundLink, caching);
}

}  // namespace

void for_each_shard(const std::string& path, const std::function<void(const Shard&)>& visit, Caching caching) {
  std::map<std::string, const std::string*> homes;
  const Shards shards = shards_of(path);
  for (const auto& entry : shards) {
    const std::string& name = entry.first;
    with_error_prefix(name, [&] {
      const std::shared_ptr<File> file = open_shard(name, caching);
      Shard shard = read_shard(file);
      shard.path = name;
      for (const std::string& tensor : shard.names) {
        const auto [home, is_new] = homes.emplace(tensor, &name);
        if (!is_new)
          refuse("tensor " + quote(tensor) + (home->second == &name ? " comes twice" : " is also in " + *home->second));
      }
      for (const std::string& tensor : entry.second) {
        if (const auto home = homes.find(tensor); home == homes.end() || home->second != &name)
          refuse("tensor " + quote(tensor) + " is not in it, though the index says so");
      }
      visit(shard);
      file->check_unchanged();
    });
  }
  if (homes.empty()) refuse(path + ": it holds no tensor");
}

}  // namespace hopsum
