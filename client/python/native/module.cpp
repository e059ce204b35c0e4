// hopsum._native. Its types are in _native.pyi, and hopsum._in_process gives it its public form.
#include <fcntl.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "column.h"
#include "corpus_parts.h"
#include "hash_object.h"
#include "input/file.h"
#include "items.h"
#include "keywords.h"
#include "manifest/checkpoint.h"
#include "manifest_parts.h"
#include "shard_hashing.h"
#include "stored_weights.h"
#include "tensors.h"

namespace hopsum::python {
namespace {

using namespace nb::literals;

HashObject new_object(nb::handle data, const nb::kwargs& options) {
  std::optional<nb::bytes> key;
  Parameters parameters = options.empty() ? Parameters() : parameters_from(options, &key);
  HashObject object(std::move(parameters), key);
  object.update(data);
  return object;
}

nb::bytes digest_of(HashObject& object, nb::handle length) {
  return object.digest(length.is_none() ? std::nullopt : std::optional(length_of(length)));
}

nb::tuple result_of(const HashOutput& output, const Parameters& parameters) {
  const NewBytes digest(parameters.length);
  output.squeeze(digest.room);
  return nb::make_tuple(digest.object, output.size, to_python(output.usage));
}

nb::tuple hash_data(nb::handle data, const Parameters& parameters) {
  const View view(data);
  ProcessEngine& engine = view.gpu() ? ProcessEngine::for_tensors() : ProcessEngine::for_host();
  if (!view.is_plain() || !engine.is_too_little(view.layout().size()))
    return result_of(engine.hash(range_of(view), parameters), parameters);
  Hasher hasher(parameters.algorithm);
  const ByteView message = view.layout().span();
  const auto work = [&] { hasher.finish_with(message, parameters.customization, parameters.domain); };
  message.size() < kMinSizeWithoutGil ? work() : without_gil(work);
  return result_of(HashOutput::of(std::move(hasher), {{"cpu", message.size()}}), parameters);
}

nb::tuple hash_descriptor(int descriptor, const Parameters& parameters) {
  const auto file = std::make_shared<File>(Descriptor(check_system(fcntl(descriptor, F_DUPFD_CLOEXEC, 3))));
  return result_of(ProcessEngine::for_host().hash(file, parameters), parameters);
}

nb::tuple hash_checkpoint(const nb::bytes& path, const Parameters& parameters, const nb::dict& digests) {
  HashOutput total;
  const std::string note = for_each_shard(std::string(chars_of(view_of(path))), [&](const Shard& shard) {
    const NewBytes all(shard.names.size(), parameters.length);
    const HashOutput output = ProcessEngine::for_host().hash_batch({shard.tensors}, parameters, all.room);
    total.size += output.size;
    add_usage(total.usage, output.usage);
    for (size_t index = 0; index < shard.names.size(); ++index)
      digests[nb::cast(shard.names[index])] = to_python(all.room.subspan(index * parameters.length, parameters.length));
  });
  return nb::make_tuple(total.size, to_python(total.usage), to_python(bytes_of(note)));
}

ProcessEngine& one_core() {
  static ProcessEngine& engine = *new ProcessEngine({.backend = Backend::kCpu, .threads = 1});
  return engine;
}

void bind_hash_object(nb::module_& module) {
  nb::class_<HashObject>(module, "Hash", "One message in pieces, as in hashlib. Made by `hopsum.new`.")
      .def("update", &HashObject::update, "data"_a.none())
      .def("digest", [](HashObject& self) { return self.digest(); })
      .def("digest", digest_of, "length"_a.none())
      .def(
          "hexdigest", [](HashObject& self, nb::handle length) { return digest_of(self, length).attr("hex")(); },
          "length"_a = nb::none())
      .def("copy", &HashObject::copy)
      .def("__copy__", &HashObject::copy)
      .def("__deepcopy__", [](HashObject& self, nb::handle /*memo*/) { return self.copy(); })
      .def_prop_ro("name",
                   [](const HashObject& self) {
                     return (self.is_hopmac() ? "hopmac-" : "") + std::string(self.parameters().algorithm.name);
                   })
      .def_prop_ro("digest_size", [](const HashObject& self) { return self.parameters().length; })
      .def_prop_ro("block_size", [](const HashObject& self) {
        return self.parameters().algorithm == kKoala ? 8 : self.parameters().algorithm.rate;
      });
  module.def("new", new_object, "data"_a.none() = nb::bytes(""), "function"_a,
             "An object like those of hashlib, in constant memory. With `key`, it is HopMAC or Koala.");
  // By name, as other functions are, so that code which uses it can be sent to workers. The type is this module's own.
  nb::module_::import_("copyreg").attr("pickle")(nb::getattr(module, "new").type(),
                                                 nb::module_::import_("operator").attr("attrgetter")("__name__"));
}

}  // namespace
}  // namespace hopsum::python

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param): the macro's own
  using namespace hopsum;
  using namespace hopsum::python;
  nb::set_leak_warnings(false);  // a daemon thread keeps its objects at exit
  translate_errors();
  bind_hash_object(module);
  bind_corpus_parts(module);
  bind_manifest_parts(module);
  bind_shard_hashing(module);
  bind_stored_weights(module);

  nb::class_<Parameters>(module, "Function")
      .def("__init__",
           [](Parameters* self, const nb::dict& options) {
             Parameters parameters = parameters_from(options, nullptr);
             parameters.validate();
             new (self) Parameters(std::move(parameters));
           })
      .def_ro("length", &Parameters::length);
  nb::class_<TensorBatch>(module, "TensorBatch")
      .def(nb::init<Parameters>())
      .def("add", &TensorBatch::add, "name"_a.none(), "tensor"_a.none())
      .def("abandon", &TensorBatch::abandon)
      .def("finish", [](TensorBatch& self, const nb::dict& digests) {
        const HashOutput output = self.finish(digests);
        return nb::make_tuple(output.size, to_python(output.usage));
      });

  module.def("hash", hash_data, "data"_a.none(), "function"_a);
  module.def("hash_descriptor", hash_descriptor);
  module.def("hash_next_items", hash_next_items);
  module.def("hash_checkpoint", hash_checkpoint);
  module.def(
      "hash_column",
      [](nb::handle column, const Parameters& parameters, bool on_one_core) {
        return hash_column(on_one_core ? one_core() : ProcessEngine::for_host(), column, parameters);
      },
      "column"_a.none(), "function"_a, "on_one_core"_a);
  module.def("configure", [](const std::string& backend, unsigned threads) {
    ProcessEngine::configure(backend_named(backend), threads);
  });
  module.def("release", [] {
    for (ProcessEngine* engine : {&ProcessEngine::for_host(), &ProcessEngine::for_tensors(), &one_core()})
      engine->release();
  });
}

// nanobind 2.12 crashes in freeing a module that it has not yet run, as after Ctrl-C during the import.
[[maybe_unused]] const auto kNeverFreed = nanobind__native_module.m_free = nullptr;
