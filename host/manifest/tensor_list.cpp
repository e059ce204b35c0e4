#include "manifest/tensor_list.h"

#include <map>
#include <tuple>

#include "manifest/reader.h"
#include "support/ascii.h"

namespace hopsum {

std::string listed_tensor_name(const std::string& tensor) {
  return replace_all(tensor, {{"%", "%25"}, {"#", "%23"}, {std::string_view("\0", 1), "%00"}});
}

std::string tensor_name_of(const std::string& listed) {
  return replace_all(listed, {{"%25", "%"}, {"%23", "#"}, {"%00", std::string_view("\0", 1)}});
}

std::vector<ListedCheckpoint> read_tensor_list(const std::string& list, bool zero_terminated, CheckPolicy& policy,
                                               const std::function<void(const Error&)>& on_malformed,
                                               Storage& storage) {
  std::vector<ListedCheckpoint> checkpoints;
  std::map<std::tuple<std::string, std::string, size_t>, size_t> places;
  const auto add = [&](ManifestLine line) {
    const size_t mark = line.name.rfind('#');
    if (mark == std::string::npos) refuse("its name is not CHECKPOINT#TENSOR");
    const std::shared_ptr<const HashFunction> function = policy.function_for(line.tag, line.digest.size());
    if (!function->unkeyed()) refuse("tensors are not hashed with Koala");
    const std::string path = line.name.substr(0, mark);
    const auto [place, is_new] = places.try_emplace({path, function->tag(), line.digest.size()}, checkpoints.size());
    if (is_new) checkpoints.push_back({path, function});
    checkpoints[place->second].tensors.emplace_back(line.name.substr(mark + 1), std::move(line.digest));
  };
  read_manifest(list, zero_terminated, add, on_malformed, &storage);
  if (checkpoints.empty()) refuse(list + ": no tensor was verified");
  return checkpoints;
}

ListedCheckpoint join_listed(const std::string& list, const std::vector<ListedCheckpoint>& checkpoints,
                             const std::string& path) {
  ListedCheckpoint joined{path, checkpoints[0].function};
  for (const ListedCheckpoint& listed : checkpoints) {
    if (listed.function->tag() != joined.function->tag() ||
        listed.function->parameters().length != joined.function->parameters().length)
      refuse(list + ": its lines are of several functions");
    joined.tensors.insert(joined.tensors.end(), listed.tensors.begin(), listed.tensors.end());
  }
  return joined;
}

}  // namespace hopsum
