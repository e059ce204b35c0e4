#include "items.h"

#include "process_engine.h"
#include "tensors.h"

namespace hopsum::python {
namespace {

constexpr size_t kMaxItems = 65536;
constexpr uint64_t kMaxBatchSize = uint64_t{32} << 20;

nb::bytes copy_of(const Layout& layout) {
  NewBytes copy(layout.size());
  if (!copy.room.empty()) layout.range().read(copy.room.data());
  return std::move(copy.object);
}

}  // namespace

// An iterator may reuse its buffer. So a small one is copied, and any other is the last of its batch.
nb::list hash_next_items(nb::handle iterator, const Parameters& parameters) {
  std::vector<nb::object> held;
  std::vector<ByteView> pieces;
  std::optional<View> last;
  for (uint64_t size = 0; !last && size < kMaxBatchSize && held.size() < kMaxItems;) {
    nb::object item = nb::steal(PyIter_Next(iterator.ptr()));
    if (!item.is_valid() && PyErr_Occurred() != nullptr) throw nb::python_error();
    if (!item.is_valid()) break;
    if (nb::isinstance<nb::str>(item)) item = checked(PyUnicode_AsUTF8String(item.ptr()));
    if (!nb::isinstance<nb::bytes>(item)) {
      if (last.emplace(item).gpu() || last->layout().size() >= kMinSharedSize) break;
      item = copy_of(last->layout());
      last.reset();
    }
    pieces.push_back(view_of(nb::borrow<nb::bytes>(item)));
    held.push_back(std::move(item));
    size += pieces.back().size() + parameters.length;
  }

  nb::list digests;
  if (pieces.empty() && !last) return digests;
  std::vector<MessageRun> messages(1, {range_over_all(pieces), {}});
  for (const ByteView piece : pieces) messages[0].lengths.push_back(piece.size());
  if (last) messages.push_back({range_of(*last)});
  const NewBytes all(pieces.size() + (last ? 1 : 0), parameters.length);
  ProcessEngine& engine = last && last->gpu() ? ProcessEngine::for_tensors() : ProcessEngine::for_host();
  engine.hash_batch(std::move(messages), parameters, all.room);
  for (size_t start = 0; start < all.room.size(); start += parameters.length)
    digests.append(to_python(all.room.subspan(start, parameters.length)));
  return digests;
}

}  // namespace hopsum::python
