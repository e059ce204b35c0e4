#include "checkpoint_files.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <filesystem>
#include <optional>
#include <ranges>
#include <set>
#include <string_view>
#include <utility>

#include "checkpoint_json.h"
#include "hopsum/error.h"

namespace hopsum::checkpoint {
namespace {

namespace fs = std::filesystem;
using Names = std::set<std::string>;

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kTransformersStem = "model", kDiffusersStem = "diffusion_pytorch_model";
// What the loaders read if there is no safetensors file of the usual name.
constexpr std::array kPickles = {"pytorch_model.bin", "pytorch_model.bin.index.json", "diffusion_pytorch_model.bin",
                                 "diffusion_pytorch_model.bin.index.json"};
// The words in the names or classes of a pipeline's components that have no weights.
constexpr std::array kWeightless = {"tokenizer", "scheduler", "processor", "extractor", "guider"};

// The "-00002-of-00004" in a shard's name.
struct Numbering {
  size_t begin, end;
  uint64_t number = 0, total = 0;
};

std::optional<Numbering> numbering_of(std::string_view name) {
  const size_t of = name.rfind("-of-");
  if (of == std::string_view::npos) return std::nullopt;
  const size_t begin = name.substr(0, of).find_last_not_of(kDigits), end = name.find_first_not_of(kDigits, of + 4);
  if (begin == std::string_view::npos || end == std::string_view::npos) return std::nullopt;
  Numbering numbering{begin, end};
  if (std::from_chars(&name[begin + 1], &name[of], numbering.number).ec != std::errc() ||
      std::from_chars(&name[of + 4], &name[end], numbering.total).ec != std::errc())
    return std::nullopt;
  return numbering;
}

// The loaders have put a variant both before and after a shard's number, and both before and after "index".
struct WeightsFile {
  std::string name;
  bool is_index, is_numbered;
  std::string stem = {}, variant = {};  // empty unless a loader knows the name

  std::pair<std::string, std::string> model() const { return {stem, variant}; }
};

std::optional<WeightsFile> weights_file(const std::string& name) {
  std::string rest = name;
  const std::optional<Numbering> numbering = numbering_of(name);
  if (numbering) rest.erase(numbering->begin, numbering->end - numbering->begin);
  std::vector<std::string> words;
  for (const auto word : std::views::split(rest, '.')) words.emplace_back(word.begin(), word.end());
  const bool is_index = name.ends_with(".json") && std::erase(words, "index") > 0;
  if (is_index) words.pop_back();
  if (std::erase(words, "safetensors") == 0 || (!is_index && !name.ends_with(".safetensors"))) return std::nullopt;

  WeightsFile file{name, is_index, numbering.has_value()};
  const bool has_variant = words.size() == 2 && words[1].find_first_not_of(kDigits) != std::string::npos;
  if ((words.size() == 1 || has_variant) && (words[0] == kTransformersStem || words[0] == kDiffusersStem)) {
    file.stem = words[0];
    if (has_variant) file.variant = words[1];
  }
  return file;
}

struct Folder {
  Folder(const CheckpointPlace& in, fs::path where) : place(in), path(std::move(where)) {
    for (const auto& [name, is_folder] : place.list(path)) {
      if (!name.starts_with('.')) names.insert(name);  // such as the "._" files that macOS adds
    }
    for (const std::string& name : names) {
      if (std::optional<WeightsFile> file = weights_file(name)) weights.push_back(std::move(*file));
    }
  }

  std::vector<WeightsFile> weights_where(const auto& is_wanted) const {
    auto wanted = std::views::filter(weights, is_wanted);
    return {wanted.begin(), wanted.end()};
  }

  // Those that a loader can be asked for. The default is the empty one.
  Names variants() const {
    Names found;
    for (const WeightsFile& file : weights) {
      if (!file.stem.empty()) found.insert(file.variant);
    }
    return found;
  }

  std::optional<std::string> pickle() const {
    const auto* const found = std::ranges::find_if(kPickles, [&](const char* name) { return names.contains(name); });
    return found == kPickles.end() ? std::nullopt : std::optional<std::string>(*found);
  }

  Bytes read_json(const char* name) const { return place.read(path / name, kMaxJsonSize); }

  const CheckpointPlace& place;
  fs::path path;
  Names names;
  std::vector<WeightsFile> weights;
};

std::string listed(const Names& names) {
  std::string list;
  for (const std::string& name : names) list += (list.empty() ? "" : ", ") + quote(name);
  return list;
}

// Leaves out the shards, unless they are all that there is to name.
[[noreturn]] void refuse_choice(const Folder& folder, const std::string& why, const std::vector<WeightsFile>& files) {
  Names choices;
  for (const WeightsFile& file : files) {
    const auto is_its_index = [&](const WeightsFile& other) { return other.is_index && other.model() == file.model(); };
    if (!file.is_numbered || std::ranges::none_of(files, is_its_index)) choices.insert(file.name);
  }
  refuse(folder.path.native() + ": " + why + "; name one of " + listed(choices));
}

// What cannot be listed only goes unmentioned.
std::vector<CheckpointPlace::Entry> entries_to_mention(const CheckpointPlace& place, const fs::path& folder) {
  try {
    return place.list(folder);
  } catch (const Error& error) {
    if (error.ends_the_job()) throw;
    return {};
  }
}

// Of a safetensors file, or of an index.
ChosenFiles files_named_by(const CheckpointPlace& place, const fs::path& path) {
  if (!path.native().ends_with(".json")) return {{path, {}}};
  ChosenFiles files;
  with_error_prefix(path, [&] {
    parse_members(place.read(path, kMaxJsonSize), 2,
                  [&](const std::string& top, const std::string& name, const Json& file) {
                    if (top != "weight_map") return;
                    const std::optional<fs::path> shard = path_within(path.parent_path(), file);
                    if (!shard) refuse("tensor " + quote(name) + ": its file must be in or below the index's folder");
                    files[*shard].indexed.push_back(name);
                  });
    if (files.empty()) refuse("it has no weight_map, so it is no checkpoint's index");
  });
  return files;
}

// With no index, only the numbers in their names can show that a file is missing. Some series count from zero.
ChosenFiles files_without_index(const Folder& folder, const std::vector<WeightsFile>& weights) {
  ChosenFiles files;
  std::map<std::pair<std::string, uint64_t>, std::set<uint64_t>> series;
  for (const WeightsFile& file : weights) {
    files[folder.path / file.name];
    if (const std::optional<Numbering> at = numbering_of(file.name))
      series[{file.name.substr(0, at->begin + 1) + "*" + file.name.substr(at->end), at->total}].insert(at->number);
  }
  for (const auto& [key, numbers] : series) {
    const uint64_t total = key.second + (numbers.contains(0) && numbers.contains(key.second) ? 1 : 0);
    if (numbers.size() < total)
      throw Error(ErrorKind::kNotFound, (folder.path / key.first).native() + ": only " +
                                            std::to_string(numbers.size()) + " of its " + std::to_string(total) +
                                            " shards are there");
  }
  return files;
}

// Of one model in one variant. If it has both an index and a whole file, one is stale, and the loaders differ on which.
ChosenFiles files_of_model(const Folder& folder, const std::vector<WeightsFile>& weights) {
  const auto index = std::ranges::find(weights, true, &WeightsFile::is_index);
  const auto whole =
      std::ranges::find_if(weights, [](const auto& file) { return !file.is_index && !file.is_numbered; });
  if (std::ranges::count(weights, true, &WeightsFile::is_index) > 1)
    refuse_choice(folder, "it has several indexes", weights);
  if (whole != weights.end() && (index == weights.end() || whole->stem == kTransformersStem))
    return files_named_by(folder.place, folder.path / whole->name);
  return index != weights.end() ? files_named_by(folder.place, folder.path / index->name)
                                : files_without_index(folder, weights);
}

// Of a folder in which no loader finds a file to start from.
ChosenFiles files_of_other_names(const Folder& folder) {
  const std::vector<WeightsFile> indexes = folder.weights_where(&WeightsFile::is_index);
  if (indexes.empty()) return files_without_index(folder, folder.weights);
  if (indexes.size() > 1) refuse_choice(folder, "it has several indexes", indexes);
  const std::string& index = indexes[0].name;
  const std::string whole = index.substr(0, index.rfind(".index"));
  ChosenFiles files = files_named_by(folder.place, folder.path / index);
  if (folder.names.contains(whole) && !files.contains(folder.path / whole))
    refuse_choice(folder, "its index or its whole file is stale", folder.weights);
  return files;
}

// A model's settings may name its file. They are parsed only then, since Python also writes Infinity in them.
std::optional<fs::path> file_in_settings(const Folder& folder) {
  constexpr std::string_view kKey = "transformers_weights";
  if (!folder.names.contains("config.json")) return std::nullopt;
  return with_error_prefix(folder.path / "config.json", [&] {
    std::optional<fs::path> file;
    const Bytes text = folder.read_json("config.json");
    if (chars_of(text).find(kKey) == std::string_view::npos) return file;
    parse_members(text, 1, [&](const std::string& /*top*/, const std::string& name, const Json& value) {
      if (name != kKey || value.is_null()) return;
      file = path_within(folder.path, value);
      if (!file) refuse("its transformers_weights must be in or below its folder");
    });
    return file;
  });
}

// Takes `variant` if the folder has it, or else the default, or else the only one.
ChosenFiles files_of_folder(const Folder& folder, std::string variant) {
  if (const std::optional<fs::path> file = file_in_settings(folder)) return files_named_by(folder.place, *file);
  if (folder.weights.empty()) throw Error(ErrorKind::kNotFound, folder.path.native() + ": it has no safetensors file");
  const Names variants = folder.variants();
  if (!variants.contains(variant)) variant.clear();
  if (!variants.contains(variant)) {
    if (const std::optional<std::string> pickle = folder.pickle())
      refuse_choice(folder, "its loader reads " + *pickle + ", which is not safetensors", folder.weights);
    if (variants.empty()) return files_of_other_names(folder);
    if (variants.size() > 1) refuse_choice(folder, "it has several variants and no default", folder.weights);
    variant = *variants.begin();
  }

  const std::vector<WeightsFile> weights =
      folder.weights_where([&](const WeightsFile& file) { return !file.stem.empty() && file.variant == variant; });
  if (variants.size() == 1 && std::ranges::all_of(weights, &WeightsFile::is_numbered))
    return files_of_other_names(folder);
  if (!std::ranges::all_of(weights, [&](const WeightsFile& file) { return file.stem == weights[0].stem; }))
    refuse_choice(folder, "it has weights for both transformers and diffusers", weights);
  ChosenFiles files = files_of_model(folder, weights);
  if (folder.names.contains("adapter_config.json") && folder.names.contains("adapter_model.safetensors"))
    files[folder.path / "adapter_model.safetensors"];
  // Without settings no loader can open the folder, so nothing but an index can say that a file is no part of it.
  const auto is_left_out = [&](const WeightsFile& file) {
    return file.stem.empty() && !files.contains(folder.path / file.name);
  };
  if (!folder.names.contains("config.json") && std::ranges::none_of(weights, &WeightsFile::is_index) &&
      std::ranges::any_of(folder.weights, is_left_out))
    refuse_choice(folder, "it has no config.json or index to say which files are the model", folder.weights);
  return files;
}

bool is_weightless(std::string description) {
  for (char& letter : description) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return std::ranges::any_of(kWeightless,
                             [&](const char* word) { return description.find(word) != std::string::npos; });
}

// The folders of a diffusers pipeline that must hold weights. None if it has the early layout, with no such folders.
std::map<std::string, Folder> components_of(const Folder& pipeline) {
  std::map<std::string, bool> needs_weights;
  with_error_prefix(pipeline.path / "model_index.json", [&] {
    const auto take = [&](const std::string& /*top*/, const std::string& name, const Json& value) {
      if (name.starts_with('_') || !value.is_array() || value.size() != 2 || !value[1].is_string()) return;
      if (!path_within({}, name)) refuse("its component " + quote(name) + " must be in or below its folder");
      needs_weights[name] = !is_weightless(name + " " + value[1].get<std::string>());
    };
    parse_members(pipeline.read_json("model_index.json"), 1, take);
  });
  std::map<std::string, Folder> components;
  const auto has_folder = [&](const auto& component) { return pipeline.names.contains(component.first); };
  if (std::ranges::none_of(needs_weights, has_folder)) return components;
  for (const auto& [name, is_needed] : needs_weights) {
    if (!is_needed && !pipeline.names.contains(name)) continue;
    Folder folder(pipeline.place, pipeline.path / name);
    if (is_needed || !folder.weights.empty()) components.emplace(name, std::move(folder));
  }
  return components;
}

// The modules of a sentence-transformers model that hold weights, by their folders. The model's own folder is "".
std::map<std::string, Folder> modules_of(const Folder& model) {
  std::map<std::string, bool> needs_weights;
  with_error_prefix(model.path / "modules.json", [&] {
    const auto take = [&](const std::string& /*top*/, const std::string& /*name*/, const Json& module) {
      if (!module.contains("path") || !module.contains("type") || !module["type"].is_string())
        refuse("each module needs a path and a type");
      const Json& listed = module["path"];
      const std::optional<fs::path> path = listed == Json("") ? "." : path_within({}, listed);
      if (!path) refuse("each module must be in or below its folder");
      const std::string name = (*path / "").parent_path(), type = module["type"];
      needs_weights[name == "." ? "" : name] |= type.ends_with(".Transformer") || type.ends_with(".Dense");
    };
    parse_members(model.read_json("modules.json"), 1, take, true);
  });
  std::map<std::string, Folder> modules;
  for (const auto& [name, is_needed] : needs_weights) {
    if (!is_needed && !model.place.is_folder(model.path / name)) continue;
    Folder folder(model.place, name.empty() ? model.path : model.path / name);
    if (is_needed || !folder.weights.empty() || folder.pickle()) modules.emplace(name, std::move(folder));
  }
  return modules;
}

// A pipeline loads one variant, in each component that has it. So a component with no default decides for all.
std::string variant_of(const Folder& pipeline, const std::map<std::string, Folder>& components) {
  Names needed;
  for (const auto& [name, folder] : components) {
    if (Names variants = folder.variants(); !variants.contains("") && !folder.pickle()) needed.merge(variants);
  }
  if (needed.size() > 1)
    refuse(pipeline.path.native() + ": it has the variants " + listed(needed) +
           " and no whole default; name each component's file or index");
  return needed.empty() ? "" : *needed.begin();
}

// So that the error for a folder of models says where they are.
void check_has_no_inner_models(const Folder& folder) {
  Names inner;
  for (const std::string& name : folder.names) {
    for (const CheckpointPlace::Entry& entry : entries_to_mention(folder.place, folder.path / name)) {
      if (fs::path(entry.name).extension() == ".safetensors") inner.insert(name);
    }
  }
  if (!inner.empty())
    throw Error(ErrorKind::kNotFound,
                folder.path.native() + ": it has no safetensors file of its own; name one of " + listed(inner));
}

}  // namespace

ChosenFiles choose_files(const std::string& path, const CheckpointPlace& place) {
  if (!place.is_folder(path)) return files_named_by(place, path);
  const Folder folder(place, path);
  std::map<std::string, Folder> components;
  if (folder.names.contains("model_index.json")) components = components_of(folder);
  if (components.empty() && folder.names.contains("modules.json")) components = modules_of(folder);
  if (components.empty()) {
    if (folder.weights.empty() && !file_in_settings(folder)) check_has_no_inner_models(folder);
    return files_of_folder(folder, "");
  }
  ChosenFiles files;
  const std::string variant = variant_of(folder, components);
  for (const auto& [name, component] : components) {
    for (auto& [shard, file] : files_of_folder(component, variant))
      files[shard] = {name.empty() ? "" : name + ".", std::move(file.indexed)};
  }
  return files;
}

std::string note_on_other_files(const std::string& path, const ChosenFiles& chosen, const CheckpointPlace& place) {
  if (!place.is_folder(path)) return "";
  std::set<fs::path> read, folders{path};
  for (const std::string& file : std::views::keys(chosen)) {
    read.insert(fs::path(file).lexically_normal());
    folders.insert(fs::path(file).parent_path());  // it may be behind a link, which the search does not follow
  }
  Names others;
  // A subfolder sorts after its folder, so the loop comes to it.
  for (const fs::path& folder : folders) {
    for (const auto& [name, is_folder] : entries_to_mention(place, folder)) {
      const fs::path found = folder / name;
      if (name.starts_with('.')) continue;
      if (is_folder) folders.insert(found);
      if (found.extension() == ".safetensors" && !read.contains(found.lexically_normal()))
        others.insert(found.lexically_relative(path));
    }
  }
  return others.empty() ? "" : path + ": these files were not read, and must be named to be hashed: " + listed(others);
}

}  // namespace hopsum::checkpoint
