#include "stored_weights.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "keywords.h"
#include "manifest/leaf_comparer.h"
#include "manifest/tensor_list.h"
#include "manifest/tensor_slice.h"
#include "operation_window.h"
#include "tensors.h"

namespace hopsum::python {
namespace {

// A tensor is compared in parts of this size, so that one large tensor keeps every core busy.
constexpr uint64_t kComparedPartSize = uint64_t{16} << 20;

// A checkpoint whose files stay open, so that all slices are of the files whose headers were read.
class OpenCheckpoint {
 public:
  explicit OpenCheckpoint(const nb::bytes& path) {
    const auto take = [&](const Shard& shard) {
      files_.emplace_back(shard.path, shard.tensors.bytes.source);
      Range rest = shard.tensors.bytes;
      for (size_t index = 0; index < shard.names.size(); ++index) {
        const uint64_t size = shard.tensors.lengths[index];
        names_.push_back(shard.names[index]);
        tensors_[names_.back()] = {rest.part(0, size), shard.forms[index]};
        rest = rest.part(size, rest.size - size);
      }
    };
    without_gil([&, name = string_of(path)] { note_ = for_each_shard(name, take); });
  }

  nb::bytes note() const { return to_python(bytes_of(note_)); }

  nb::dict forms() const {
    nb::dict forms;
    for (const std::string& name : names_) {
      const TensorForm& form = tensors_.at(name).second;
      forms[nb::cast(name)] = nb::make_tuple(form.type, nb::tuple(nb::cast(form.shape)));
    }
    return forms;
  }

  TensorSlice slice(const std::vector<std::pair<std::string, TensorBox>>& boxes,
                    std::optional<std::string> type) const {
    TensorSlice slice(std::move(type));
    for (const auto& [name, box] : boxes) {
      const auto& [bytes, form] = tensors_.at(name);
      slice.append(bytes, form, box);
    }
    return slice;
  }

  void check_unchanged() const {
    for (const auto& file : files_) with_error_prefix(file.first, [&] { file.second->check_unchanged(); });
  }

 private:
  std::vector<std::pair<std::string, std::shared_ptr<const Source>>> files_;
  std::vector<std::string> names_;  // in the order of their bytes
  std::map<std::string, std::pair<Range, TensorForm>> tensors_;
  std::string note_;
};

using LeafComparers = std::vector<std::shared_ptr<LeafComparer>>;

// The engine gives the bytes of the side that is slow to get, which is a GPU's or else the file's.
LeafComparers start_comparing(const View& view, const TensorSlice& slice, OperationWindow& window) {
  Range fed = slice.bytes(), other = range_of(view);
  if (fed.size != other.size) throw Error(ErrorKind::kChanged, "a tensor changed its size during the check");
  const bool must_read_in_order = fed.source->disk() == kRemoteDisk;
  if (other.memory().is_on_device()) std::swap(fed, other);
  LeafComparers comparers;
  for (uint64_t start = 0; start < fed.size; start += kComparedPartSize) {
    comparers.push_back(std::make_shared<LeafComparer>(other, start, slice.cast()));
    window.feed(fed.part(start, std::min(kComparedPartSize, fed.size - start)), Product::kBytes, comparers.back());
    if (must_read_in_order) window.finish();
  }
  return comparers;
}

nb::list compare_slices(const nb::list& pairs) {
  std::deque<View> views;
  std::map<std::tuple<std::optional<int>, Layout, const TensorSlice*>, LeafComparers> distinct;
  std::vector<const LeafComparers*> comparisons;
  OperationWindow window(ProcessEngine::for_tensors());
  for (const nb::handle pair : pairs) {
    const View& view = views.emplace_back(pair[0]);
    const auto* slice = nb::cast<const TensorSlice*>(pair[1]);
    const auto [comparison, is_new] = distinct.try_emplace({view.gpu(), view.layout(), slice});
    if (is_new) comparison->second = start_comparing(view, *slice, window);
    comparisons.push_back(&comparison->second);
  }
  window.finish();

  nb::list results;
  for (const LeafComparers* comparers : comparisons) {
    LeafDifferences total;
    for (const std::shared_ptr<LeafComparer>& comparer : *comparers) total.add(comparer->differences());
    results.append(nb::make_tuple(total.leaves, total.first_offset));
  }
  return results;
}

nb::list hash_slices(const std::vector<const TensorSlice*>& slices) {
  const Parameters parameters;
  std::vector<MessageRun> messages(slices.size());
  std::ranges::transform(slices, messages.begin(), [](const TensorSlice* slice) { return MessageRun{slice->bytes()}; });
  const NewBytes all(slices.size(), parameters.length);
  ProcessEngine::for_host().hash_batch(std::move(messages), parameters, all.room);
  nb::list digests;
  for (size_t start = 0; start < all.room.size(); start += parameters.length)
    digests.append(to_python(all.room.subspan(start, parameters.length)));
  return digests;
}

// A line that is passed over could hide a missing layer, so a malformed one fails the whole list.
nb::tuple read_saved_list(const nb::bytes& path, bool zero_terminated, const nb::dict& function) {
  FunctionChoice choice;
  if (function.contains("algorithm")) choice.algorithm = parameters_from(function, nullptr).algorithm;
  Session session({.engine = {.backend = Backend::kCpu}});
  CheckPolicy policy(choice, session);
  const std::string list = string_of(path);
  const auto on_malformed = [](const Error& error) { refuse(error.what()); };
  const ListedCheckpoint listed =
      join_listed(list, read_tensor_list(list, zero_terminated, policy, on_malformed, session.storage()), "");
  nb::list tensors;
  for (const auto& [name, digest] : listed.tensors)
    tensors.append(nb::make_tuple(to_python(bytes_of(tensor_name_of(name))), to_python(digest)));
  return nb::make_tuple(listed.function->tag(), tensors);
}

nb::tuple describe_array(nb::handle data) {
  nb::ndarray<nb::ro> array;
  if (!nb::try_cast(data, array, false)) throw nb::type_error("its type and shape cannot be read");
  nb::list shape, strides;
  for (size_t axis = 0; axis < array.ndim(); ++axis) {
    shape.append(array.shape(axis));
    strides.append(array.stride(axis));
  }
  const int device = array.device_type();
  const bool is_on_gpu = device == nb::device::cuda::value || device == nb::device::cuda_managed::value;
  return nb::make_tuple(array.dtype().code, array.dtype().bits * array.dtype().lanes, nb::tuple(shape),
                        nb::tuple(strides), reinterpret_cast<uintptr_t>(array.data()), is_on_gpu);
}

}  // namespace

void bind_stored_weights(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<TensorSlice>(module, "Slice")
      .def_prop_ro("size", [](const TensorSlice& self) { return self.bytes().size; })
      .def_prop_ro("has_overflowed", &TensorSlice::has_overflowed);
  nb::class_<OpenCheckpoint>(module, "Checkpoint")
      .def(nb::init<nb::bytes>())
      .def("note", &OpenCheckpoint::note)
      .def("forms", &OpenCheckpoint::forms)
      .def("slice", &OpenCheckpoint::slice, "boxes"_a, "type"_a.none())
      .def("check_unchanged", &OpenCheckpoint::check_unchanged);
  module.def("compare_slices", compare_slices);
  module.def("hash_slices", hash_slices);
  module.def("read_saved_list", read_saved_list);
  module.def("describe_array", describe_array);
}

}  // namespace hopsum::python
