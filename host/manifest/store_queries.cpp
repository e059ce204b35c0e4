#include "store_queries.h"

#include <algorithm>

#include "engine/io_tasks.h"

namespace hopsum {
namespace {

constexpr unsigned kQueriesAtOnce = 64;

bool may_be_stored(const Algorithm& algorithm) { return algorithm.construction == Construction::kChecksum; }

}  // namespace

void for_each_query(Engine& engine, size_t count, const std::function<void(size_t)>& ask) {
  std::atomic<bool> has_failed = false;
  std::make_shared<IoTasks>(engine, kQueriesAtOnce)->for_each(count, [&](size_t index) {
    try {
      engine.check_not_cancelled();
      if (!has_failed) ask(index);
      return 0;
    } catch (...) {
      has_failed = true;  // or each of the others would wait in turn for a store that is gone
      throw;
    }
  });
}

StoredObject describe_object(StoredChecksums& store, const std::string& path, std::optional<uint64_t> size) {
  try {
    StoredObject object = store.describe(path);
    return object.size == size.value_or(object.size) ? std::move(object) : StoredObject();
  } catch (const Error& error) {
    if (error.ends_the_job()) throw;
    return {};
  }
}

const StoredChecksum* find_checksum(const StoredObject& object, const ChecksumFunction& function, uint64_t parts) {
  const auto found = std::ranges::find_if(
      object.checksums, [&](const StoredChecksum& each) { return each.function == function && each.parts == parts; });
  return found != object.checksums.end() ? &*found : nullptr;
}

std::optional<StoredClaim> ask_for_claim(StoredChecksums& store, const std::string& path, uint64_t size,
                                         const DigestLayout& layout) {
  if (!std::ranges::all_of(layout.parts, [](const OutputPart& part) { return may_be_stored(part.algorithm); }))
    return std::nullopt;
  const StoredObject object = describe_object(store, path, size);
  Bytes output(layout.function->parameters().length);
  bool is_certain = true;
  for (const OutputPart& part : layout.parts) {
    const StoredChecksum* checksum = find_checksum(object, {nullptr, part.algorithm});
    if (checksum == nullptr) return std::nullopt;
    std::ranges::copy(checksum->value, output.data() + part.offset);
    is_certain = is_certain && checksum->is_certain;
  }
  return StoredClaim{layout.claim_met_by(output, size), is_certain};
}

void guess_from_store(StoredChecksums& store, Engine& engine, const std::vector<std::string>& paths,
                      const FunctionGuess::IsListed& is_listed, std::vector<Algorithm>& candidates) {
  if (candidates.size() == 1 || std::ranges::none_of(candidates, may_be_stored)) return;
  std::vector<StoredObject> objects(paths.size());
  for_each_query(engine, paths.size(),
                 [&](size_t index) { objects[index] = describe_object(store, paths[index], {}); });
  for (size_t index = 0; index < objects.size(); ++index) {
    const auto listed = std::ranges::find_if(candidates, [&](const Algorithm& candidate) {
      const StoredChecksum* checksum = find_checksum(objects[index], {nullptr, candidate});
      return checksum != nullptr && is_listed(index, checksum->value);
    });
    if (listed != candidates.end()) candidates = std::vector{*listed};
  }
}

}  // namespace hopsum
