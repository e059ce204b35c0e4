#include "items.h"

#include "process_engine.h"
#include "tensors.h"

namespace hopsum::python {
namespace {

constexpr size_t kMaxItems = 65536;
constexpr uint64_t kMaxBatchSize = uint64_t{32} << 20;

nb::bytes contiguous_bytes(const Layout& layout) {
  NewBytes copy(layout.size());
  if (!copy.room.empty()) layout.range().read(copy.room.data());
  return std::move(copy.object);
}

void add_digests(const std::vector<ByteView>& pieces, const std::optional<View>& last, const Parameters& parameters,
                 nb::list& digests) {
  std::vector<MessageRun> messages;
  messages.push_back({range_over_all(pieces), {}});
  for (const ByteView piece : pieces) messages[0].lengths.push_back(piece.size());
  if (last) messages.push_back({range_of(*last)});
  const NewBytes all(pieces.size() + (last ? 1 : 0), parameters.length);
  ProcessEngine& engine = last && last->gpu() ? ProcessEngine::for_tensors() : ProcessEngine::for_host();
  engine.hash_batch(std::move(messages), parameters, all.room);
  for (size_t start = 0; start < all.room.size(); start += parameters.length)
    digests.append(to_python(all.room.subspan(start, parameters.length)));
}

}  // namespace

// An iterator may reuse its buffer. So a small one is copied, and any other is the last of its batch.
void hash_next_items(nb::handle iterator, const Parameters& parameters, nb::list& digests) {
  std::vector<nb::object> held;
  std::vector<ByteView> pieces;
  std::optional<View> last;
  std::exception_ptr error;
  try {
    for (uint64_t size = 0; size < kMaxBatchSize && held.size() < kMaxItems;) {
      nb::object item = next_of(iterator);
      if (!item.is_valid()) break;
      if (nb::isinstance<nb::str>(item)) item = checked(PyUnicode_AsUTF8String(item.ptr()));
      if (!nb::isinstance<nb::bytes>(item)) {
        if (last.emplace(item).gpu() || last->layout().size() >= kMinSharedSize) break;
        item = contiguous_bytes(last->layout());
        last.reset();
      }
      pieces.push_back(view_of(nb::borrow<nb::bytes>(item)));
      held.push_back(std::move(item));
      size += pieces.back().size() + parameters.length;
    }
  } catch (const std::exception&) {
    error = std::current_exception();
    last.reset();
  }
  if (!pieces.empty() || last) add_digests(pieces, last, parameters, digests);
  if (error) std::rethrow_exception(error);
}

}  // namespace hopsum::python
