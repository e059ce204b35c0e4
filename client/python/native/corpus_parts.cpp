#include "corpus_parts.h"

#include "bare_repeats.h"
#include "dedup/corpus/corpus_scan.h"
#include "dedup/corpus/unfinished_output.h"
#include "process_engine.h"
#include "storage/local_storage.h"
#include "storage/walker.h"
#include "support/records.h"
#include "support/url.h"

namespace hopsum::python {
namespace {

std::vector<std::string> strings_of(nb::handle items) {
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

// `request` is as hopsum._corpus.options.encoded gives it.
dedup::Comparison scan_request(const nb::dict& request, Storage& storage) {
  const std::vector<std::string> paths = strings_of(request["source"]), other_paths = strings_of(request["against"]);
  Selection selection{{strings_of(request["include"]), strings_of(request["exclude"])}};
  if (const nb::object follows = request["follow_links"]; !follows.is_none())
    selection.links = nb::bool_(follows) ? Links::kAll : Links::kNone;
  const Filter other_filter{{}, strings_of(request["against_exclude"])};
  StopAtFailure listener;
  dedup::ScanContext context(storage, listener);
  dedup::Comparison data;
  without_gil([&] { data = dedup::scan_corpus(paths, other_paths, selection, context, other_filter); });
  return data;
}

nb::list all_corpus_names(const nb::dict& request) {
  const std::shared_ptr<Engine> engine = ProcessEngine::for_host().get();
  NameRecorder storage(*engine);
  scan_request(request, storage);
  nb::list names;
  for (const auto& [folder, name] : storage.names)
    names.append(nb::make_tuple(name_to_python(folder), name_to_python(name)));
  return names;
}

nb::dict deduplicate_exactly(const nb::dict& request, uint64_t memory, nb::handle answer, const nb::list& notes) {
  const std::string destination = strings_of(request["destination"]).at(0);
  dedup::undo_unfinished(destination, {});  // first, since it may lie within the source
  const std::shared_ptr<Engine> engine = ProcessEngine::for_host().get();
  LocalStorage storage(*engine);
  const dedup::CutOptions options{
      .cuts = {dedup::Cut::kRecords}, .fields = strings_of(request["columns"]), .memory = memory};
  PythonWorkers workers(*engine, [&](const auto& question) { return nb::cast<bool>(call(answer, question())); });
  return drop_exact_repeats(scan_request(request, storage), destination, options, workers, notes);
}

void check_unchanged(int descriptor, const nb::bytes& version) {
  struct stat status{};
  check_system(fstat(descriptor, &status), "cannot read its status");
  if (!Version::of(status).is_same_on_any_mount(Unpacker{view_of(version)}.version())) throw file_changed();
}

}  // namespace

void bind_corpus_parts(nb::module_& module) {
  module.def("all_corpus_names", all_corpus_names);
  module.def("deduplicate_exactly", deduplicate_exactly);
  module.def("check_unchanged", check_unchanged);
  module.def("is_url", [](const nb::bytes& name) { return is_url(string_of(name)); });
  module.def("is_work_file", [](const nb::bytes& path) { return is_work_file(string_of(path)); });
}

}  // namespace hopsum::python
