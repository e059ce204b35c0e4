// What the tasks of hopsum.deduplicate need of the library, each for one shard, in any process.
#include <nanobind/ndarray.h>

#include "dedup/corpus/line_copy.h"
#include "dedup/decide/sketcher.h"
#include "job.h"
#include "shard_notes.h"
#include "storage/url_rules.h"
#include "support/records.h"

namespace hopsum::python {
namespace {

constexpr std::string_view kParquetMagic = "PAR1";

template <class Item>
using Vector = nb::ndarray<const Item, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

struct SharedTests {
  std::shared_ptr<dedup::TestSet> set;
};

void load_tests(SharedTests* self, nb::handle notes, uint64_t overlap, uint64_t memory) {
  const std::vector<std::string> paths = paths_of(notes);
  const auto set = std::make_shared<dedup::TestSet>(overlap, dedup::memory_for_tests(memory));
  without_gil([&] {
    for (const std::string& path : paths)
      replay_notes(path, [&](const dedup::Pieces& pieces) { dedup::add_tests(pieces.sketches, *set); });
    set->finish();
  });
  new (self) SharedTests{set};
}

// `how` is from native/python_workers.cpp.
dedup::MatchRules rules_of(const Options& how) {
  dedup::MatchRules rules{.shingle = nb::cast<uint64_t>(how.get("shingle")),
                          .keep = static_cast<dedup::MatchRules::Keep>(nb::cast<int>(how.get("keep")))};
  if (how.has("near")) rules.near = nb::cast<double>(how.get("near"));
  if (how.has("overlap")) rules.overlap = nb::cast<uint64_t>(how.get("overlap"));
  return rules;
}

// A column, as _corpus/parquet/sketches.py gives it.
class Cells {
 public:
  explicit Cells(nb::handle column) {
    if (column.is_none()) return;
    is_there_ = nb::cast<Vector<bool>>(column[0]);
    numbers_ = nb::cast<Vector<int64_t>>(column[1]);
    if (!column[2].is_none()) bytes_ = nb::cast<Vector<uint8_t>>(column[2]);
  }

  std::optional<std::string_view> text(size_t row) const { return has(row) ? std::optional(bytes(row)) : std::nullopt; }

  std::string_view bytes(size_t row) const {
    if (!bytes_.is_valid()) return {};
    return chars_of(ByteView(bytes_.data() + numbers_(row), bytes_.data() + numbers_(row + 1)));
  }

  dedup::Score score(size_t row) const {
    if (!has(row)) return {};
    if (bytes_.is_valid()) return dedup::Score::of_text(*text(row));
    return dedup::Score::of_date(numbers_(2 * row), numbers_(2 * row + 1));
  }

 private:
  bool has(size_t row) const { return is_there_.is_valid() && is_there_(row); }

  Vector<bool> is_there_;
  Vector<int64_t> numbers_;
  Vector<uint8_t> bytes_;
};

class ColumnSketcher {
 public:
  ColumnSketcher(const Options& how, const SharedTests* tests)
      : tests_(tests != nullptr ? tests->set : nullptr), sketcher_(rules_of(how), tests_.get()) {}

  // `start` rows of the file come before these columns.
  nb::bytes sketch(const Vector<int64_t>& rows, nb::handle text_column, nb::handle score_column, uint64_t start) {
    const Cells texts(text_column), scores(score_column);
    Bytes sketches;
    without_gil([&] {
      for (const int64_t row : std::span(rows.data(), rows.size())) {
        try {
          sketcher_.append(texts.text(row), scores.score(row), sketches, texts.bytes(row));
        } catch (const Error& error) {
          throw error.about("row " + std::to_string(start + row + 1));
        }
      }
    });
    return to_python(sketches);
  }

 private:
  std::shared_ptr<const dedup::TestSet> tests_;
  dedup::Sketcher sketcher_;
};

using ShardWork = std::function<void(std::span<const dedup::ScannedFile> shard, const std::string& into, Storage&)>;

Job start_on_shard(const Options& options, ShardWork work) {
  const dedup::ScannedFile shard{.path = options.path("path").value(),
                                 .version = Unpacker{view_of(nb::cast<nb::bytes>(options.get("version")))}.version(),
                                 .folder = dedup::kNoFolder,
                                 .origin = NameOrigin::kGiven,
                                 .is_other_data = options.flag("is_other_data")};
  return Job(options, [shard, into = options.path("into").value(), given = options.paths("given"),
                       work = std::move(work)](Session& session, Channel& /*channel*/) {
    for (const std::string& name : given) session.storage().urls().take(name);
    work({&shard, 1}, into, session.storage());
  });
}

dedup::CutOptions cutting_of(const Options& options) {
  return {.cuts = {dedup::Cut::kRecords},
          .fields = options.fields("fields"),
          .lists_bad_rows = options.flag("lists_bad_rows"),
          .memory = nb::cast<uint64_t>(options.get("task_memory"))};
}

class NotesSink : public dedup::PieceSink {
 public:
  NotesSink(const std::string& shard, const std::string& notes) : shard_(shard), notes_(notes) {}

  void on_pieces(size_t /*file*/, const dedup::Pieces& pieces) override {
    with_error_prefix(notes_, [&] { append_notes(file_.get(), pieces); });
  }
  void on_end(size_t /*file*/, const std::optional<Error>& error) override {
    if (error) throw error->about(shard_);
  }

 private:
  const std::string &shard_, &notes_;
  const Descriptor file_ = create_work_file(notes_);
};

Job start_reading_shard(const Options& options, const SharedTests* tests) {
  dedup::CutOptions cutting = cutting_of(options);
  const std::shared_ptr<const dedup::TestSet> set = tests != nullptr ? tests->set : nullptr;
  if (options.flag("is_sketched")) {
    cutting.sketching = {rules_of(options), set.get(), options.field("score_field"), options.flag("needs_digests")};
  }
  if (options.has("wanted")) {
    cutting.wanted_lines = [lines = read_line_list(*options.path("wanted"))](size_t, uint64_t begin, uint64_t end) {
      return std::vector(std::ranges::lower_bound(lines, begin), std::ranges::lower_bound(lines, end));
    };
  }
  return start_on_shard(options, [cutting, set](auto shard, const std::string& into, Storage& storage) {
    NotesSink sink(shard[0].path, into);
    dedup::cut_lines(shard, cutting, sink, storage);
  });
}

Job start_copying_shard(const Options& options) {
  return start_on_shard(options, [cutting = cutting_of(options), dropped = options.path("dropped").value()](
                                     auto shard, const std::string& into, Storage& storage) {
    const std::string folder(folder_above(into));
    const RepeatsRequest request{};
    const dedup::LineOptions line_options{request, cutting, folder};
    dedup::LineCopy copy(shard, line_options, storage);
    for (const uint64_t line : read_line_list(dropped)) copy.drop(0, line);
    dedup::OutputFolder output(folder, {{shard[0].path, into.substr(folder.size())}});
    copy.write(output);
    dedup::commit_together(&output, {});
  });
}

// Leaves an empty file unless the shard is Parquet.
void fetch_parquet(std::span<const dedup::ScannedFile> shard, const std::string& into, Storage& storage) {
  const Descriptor file = create_work_file(into);
  with_error_prefix(shard[0].path, [&] {
    const std::shared_ptr<Source> source = dedup::open_scanned(shard[0], storage);
    Bytes part(kParquetMagic.size());
    part.resize(source->read_next(part, nullptr));
    if (chars_of(part) != kParquetMagic) return;
    while (!part.empty()) {
      storage.engine().check_not_cancelled();
      with_error_prefix(into, [&] { write_all(file.get(), part); });
      part.resize(kSliceSize);
      part.resize(source->read_next(part, nullptr));
    }
    source->check_unchanged();
  });
}

}  // namespace

void bind_shard_tasks(nb::module_& module) {
  nb::class_<SharedTests>(module, "TestSet").def("__init__", load_tests);
  nb::class_<ColumnSketcher>(module, "Sketcher")
      .def(nb::init<const Options&, const SharedTests*>(), nb::arg(), nb::arg().none())
      .def("sketch", &ColumnSketcher::sketch, nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg());
  module.def("read_shard", start_reading_shard, nb::arg(), nb::arg().none());
  module.def("copy_shard", start_copying_shard);
  module.def("fetch_parquet", [](const Options& options) { return start_on_shard(options, fetch_parquet); });
}

}  // namespace hopsum::python
