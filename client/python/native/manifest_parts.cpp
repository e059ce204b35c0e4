#include "manifest_parts.h"

#include "manifest/manifest_file.h"
#include "manifest/tally.h"
#include "process_engine.h"
#include "storage/local_storage.h"
#include "support/text.h"

namespace hopsum::python {
namespace {

// The files that a manifest of a folder lists, in order.
class ManifestWalk {
 public:
  ManifestWalk(const nb::bytes& folder, nb::handle follows_links, const nb::bytes& manifest)
      : folder_(string_of(folder)),
        links_(follows_links.is_none()    ? Links::kFilesOutside
               : nb::bool_(follows_links) ? Links::kAll
                                          : Links::kNone),
        manifest_(string_of(manifest)) {
    without_gil([&] { advance_ = start_walk(folder_, {{}, true, links_}, *engine_, visit_); });
  }

  // Empty at the end.
  nb::list next_files() {
    constexpr size_t kStepsBetweenSignals = 1024;
    for (bool has_more = true; has_more && found_.empty();) {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      without_gil([&] {
        for (size_t step = 0; has_more && step < kStepsBetweenSignals; ++step) has_more = advance_();
      });
    }
    if (const std::optional<Error> failure = empty_.failure()) throw failure->about(folder_);
    nb::list files;
    for (const auto& [name, path, size] : std::exchange(found_, {}))
      files.append(nb::make_tuple(to_python(bytes_of(name)), to_python(bytes_of(path)), size));
    return files;
  }

 private:
  void take(const WalkEntry& entry) {
    if (entry.kind == WalkEntry::Kind::kUnreadable) throw entry.error().about(entry.path);
    if (entry.kind == WalkEntry::Kind::kFile && manifest_.is(entry, storage_)) return;
    empty_.note(entry);
    if (entry.kind != WalkEntry::Kind::kFile) return;
    // A daemon is given paths that are free of links.
    const bool may_have_links = entry.is_linked || links_ == Links::kAll;
    found_.emplace_back(entry.relative, may_have_links ? real_path(entry.path) : entry.path, entry.version.size());
  }

  const std::string folder_;
  const Links links_;
  const OwnFile manifest_;
  const std::shared_ptr<Engine> engine_ = ProcessEngine::for_host().get();
  LocalStorage storage_{*engine_};
  EmptyWalk empty_{{}, false};
  std::vector<std::tuple<std::string, std::string, uint64_t>> found_;
  const Visit visit_ = std::bind_front(&ManifestWalk::take, this);
  std::function<bool()> advance_;
};

struct ManifestOutput {
  std::unique_ptr<ManifestFile> file;  // null once Python has closed it
};

}  // namespace

void bind_manifest_parts(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<ManifestWalk>(module, "ManifestWalk")
      .def(nb::init<nb::bytes, nb::handle, nb::bytes>(), "folder"_a, "follow_links"_a.none(), "manifest"_a)
      .def("next_files", &ManifestWalk::next_files);

  nb::class_<ManifestOutput>(module, "ManifestFile")
      .def("__init__",
           [](ManifestOutput* self, const nb::bytes& path, bool overwrite, const nb::bytes& folder, uint64_t length) {
             auto file = std::make_unique<ManifestFile>(Output{string_of(path), overwrite});
             file->check_is_no_data_in({string_of(folder)}, LineFormat::Form::kPlain, length);
             new (self) ManifestOutput{std::move(file)};
           })
      .def("add",
           [](ManifestOutput& self, const nb::bytes& path, const nb::bytes& digest) {
             const std::string name = string_of(path);
             const LineFrame frame = LineFrame::of({}, "", name, escape_name(name));
             self.file->append(frame.before + to_hex(view_of(digest)) + frame.after);
           })
      .def("commit",
           [](ManifestOutput& self) {
             without_gil([&] {
               self.file->flush();
               self.file->commit();
             });
           })
      .def("close", [](ManifestOutput& self) { self.file.reset(); });
}

}  // namespace hopsum::python
