#include "remote/same_storage.h"

namespace hopsum::remote {

void check_same_storage(Fleet& fleet, const std::vector<std::string>& paths) {
  constexpr size_t kSampleSize = 8;
  if (fleet.size() == 1 || paths.empty()) return;
  v1::CompareStorageRequest request;
  const size_t count = std::min(kSampleSize, paths.size());
  for (size_t index = 0; index < count; ++index) request.add_paths(paths[index * paths.size() / count]);

  const Connection* first = nullptr;
  for (size_t index = 0; index < fleet.size(); ++index) {
    if (fleet.is_shunned(index)) continue;
    v1::CompareStorageResponse response;
    try {
      RawCall call(fleet[index], "CompareStorage");
      call.write(request);
      call.finish_with(response);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kUnavailable) throw;
      fleet.shun(index);
      continue;
    }
    if (first == nullptr) {
      first = &fleet[index];
      request.clear_paths();
      *request.mutable_marks() = response.marks();
    } else if (!response.differing_path().empty()) {
      throw Error(ErrorKind::kUnavailable, "the daemons at " + first->address + " and " + fleet[index].address +
                                               " do not see the same storage at " + response.differing_path() +
                                               "; to check separate copies, use one daemon at a time");
    }
  }
}

}  // namespace hopsum::remote
