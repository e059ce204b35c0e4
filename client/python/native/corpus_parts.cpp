#include "corpus_parts.h"

#include "dedup/corpus/corpus_scan.h"
#include "dedup/corpus/output_folder.h"
#include "dedup/corpus/unfinished_output.h"
#include "process_engine.h"
#include "storage/local_storage.h"
#include "storage/walker.h"

namespace hopsum::python {
namespace {

std::vector<std::string> strings_of(const nb::list& items) {
  std::vector<std::string> strings;
  for (const nb::handle item : items) strings.push_back(string_of(nb::cast<nb::bytes>(item)));
  return strings;
}

class StopAtFailure : public Listener {
  void on_failure(const std::string& path, const Error& error) override { throw error.about(path); }
};

// A scan keeps one name for each file. Parquet needs the others too, since the names of folders hold columns.
class NameRecorder : public LocalStorage {
 public:
  using LocalStorage::LocalStorage;

  void walk_exactly(const std::string& folder, const WalkOptions& options, const Visit& visit) override {
    hopsum::walk(folder, options, engine(), [&](const WalkEntry& entry) {
      if (entry.kind == WalkEntry::Kind::kFile ||
          (entry.kind == WalkEntry::Kind::kLink && options.links != Links::kNone))
        names.emplace_back(folder, entry.relative);
      visit(entry);
    });
  }

  std::vector<std::pair<std::string, std::string>> names;  // a folder, and a path within it
};

nb::tuple pair_of(const std::string& first, const std::string& second) {
  return nb::make_tuple(to_python(bytes_of(first)), to_python(bytes_of(second)));
}

nb::tuple list_corpus(const nb::bytes& source, const nb::list& against, const nb::list& includes,
                      const nb::list& excludes, const nb::list& other_excludes, nb::handle follows_links) {
  const std::vector<std::string> paths{string_of(source)}, other_paths = strings_of(against);
  Selection selection{{strings_of(includes), strings_of(excludes)}};
  if (!follows_links.is_none()) selection.links = nb::bool_(follows_links) ? Links::kAll : Links::kNone;
  const Filter other_filter{{}, strings_of(other_excludes)};
  const std::shared_ptr<Engine> engine = ProcessEngine::for_host().get();
  NameRecorder storage(*engine);
  StopAtFailure listener;
  dedup::ScanContext context(storage, listener);
  dedup::Comparison data;
  without_gil([&] { data = dedup::scan_corpus(paths, other_paths, selection, context, other_filter); });
  nb::list others, inputs, names;
  for (const dedup::ScannedFile& file : data.scanned.files) {
    const bool is_input = &file >= data.inputs().data();
    const std::string name = dedup::name_of_copy(file, is_input ? paths : other_paths);
    (is_input ? inputs : others).append(pair_of(file.path, name));
  }
  for (const auto& [folder, name] : storage.names) names.append(pair_of(folder, name));
  const auto& skipped = data.scanned.skipped;
  return nb::make_tuple(others, inputs, names,
                        nb::make_tuple(skipped.side_files, skipped.links, skipped.special_files, skipped.second_names));
}

struct FolderOfCopies {
  std::unique_ptr<dedup::OutputFolder> folder;  // null once Python has closed it
};

void open_folder(FolderOfCopies* self, const nb::bytes& path, const nb::list& inputs, const nb::list& names) {
  std::vector<dedup::OutputFolder::Entry> entries;
  entries.reserve(inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index)
    entries.push_back({string_of(nb::cast<nb::bytes>(inputs[index])), string_of(nb::cast<nb::bytes>(names[index]))});
  new (self) FolderOfCopies{std::make_unique<dedup::OutputFolder>(string_of(path), std::move(entries))};
}

void commit_copies(FolderOfCopies& self, const nb::list& copies) {
  const std::vector<std::string> paths = strings_of(copies);
  without_gil([&] {
    for (size_t entry = 0; entry < paths.size(); ++entry) self.folder->adopt(entry, paths[entry]);
    dedup::commit_together(self.folder.get(), {});
  });
}

}  // namespace

void bind_corpus_parts(nb::module_& module) {
  module.def("list_corpus", list_corpus, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("is_work_file", [](const nb::bytes& path) { return is_work_file(string_of(path)); });
  module.def("undo_unfinished", [](const nb::bytes& folder) { dedup::undo_unfinished(string_of(folder), {}); });
  nb::class_<FolderOfCopies>(module, "OutputFolder")
      .def("__init__", open_folder)
      .def("make_scratch", [](FolderOfCopies& self) { return to_python(bytes_of(self.folder->make_scratch())); })
      .def("commit", commit_copies)
      .def("close", [](FolderOfCopies& self) { self.folder.reset(); });
}

}  // namespace hopsum::python
