#include "python_workers.h"

#include <cstdlib>
#include <filesystem>

#include "dedup/corpus/corpus_scan.h"
#include "support/records.h"

namespace hopsum::python {
namespace {

struct ShardTask {
  std::string path, line_list, result;
};

nb::list tasks_to_python(const std::vector<ShardTask>& tasks) {
  nb::list list;
  for (const auto& [path, line_list, result] : tasks) {
    list.append(nb::make_tuple(name_to_python(path), line_list.empty() ? nb::none() : name_to_python(line_list),
                               name_to_python(result)));
  }
  return list;
}

nb::object text_to_python(const std::string& text) { return nb::str(text.data(), text.size()); }

template <class Value>
nb::object or_none(const std::optional<Value>& value) {
  return value ? nb::cast(*value) : nb::none();
}

// jobs/shard_tasks.cpp reads it back.
nb::dict cutting_to_python(const dedup::CutOptions& options) {
  const dedup::Sketching sketching = options.sketching.value_or(dedup::Sketching());
  nb::list fields;
  for (const std::string& field : options.fields) fields.append(text_to_python(field));
  nb::dict how;
  how["fields"] = fields;
  how["lists_bad_rows"] = options.lists_bad_rows;
  how["memory"] = options.memory;
  how["is_sketched"] = options.sketching.has_value();
  how["near"] = or_none(sketching.rules.near);
  how["shingle"] = sketching.rules.shingle;
  how["overlap"] = or_none(sketching.rules.overlap);
  how["keep"] = static_cast<int>(sketching.rules.keep);
  how["score_field"] = sketching.score_field ? text_to_python(*sketching.score_field) : nb::none();
  how["needs_digests"] = sketching.needs_digests;
  how["needs_tests"] = sketching.tests != nullptr;
  return how;
}

}  // namespace

void PythonWorkers::on_listed(const dedup::Comparison& data, bool has_digest_sets) {
  inputs_ = data.inputs();
  std::vector<std::tuple<std::string, std::string, Bytes>> files;
  files.reserve(data.scanned.files.size());
  for (const dedup::ScannedFile& file : data.scanned.files) {
    const auto& given = files.size() < data.first_input ? data.other_paths : data.scanned.paths;
    files.emplace_back(file.path, dedup::name_of_copy(file, given), Packer().version(file.version).bytes);
  }
  ask_([files = std::move(files), first_input = data.first_input, has_digest_sets] {
    nb::list list;
    for (const auto& [path, name, version] : files)
      list.append(nb::make_tuple(name_to_python(path), name_to_python(name), to_python(version)));
    return nb::make_tuple("listed", list, first_input, has_digest_sets);
  });
}

bool PythonWorkers::take_on(dedup::OutputFolder& output) {
  // A name of its own, which the tasks of a killed run cannot still be writing to.
  scratch_ = std::filesystem::canonical(output.make_scratch()) / "XXXXXX";
  if (mkdtemp(scratch_.data()) == nullptr) throw system_error(errno, scratch_);
  return ask_([scratch = scratch_] { return nb::make_tuple("take_on", name_to_python(scratch)); });
}

void PythonWorkers::cut(std::span<const dedup::ScannedFile> files, const dedup::CutOptions& options,
                        dedup::PieceSink& sink) {
  std::vector<ShardTask> tasks;
  for (size_t file = 0; file < files.size(); ++file, ++readings_) {
    tasks.push_back({files[file].path, "", work_path("notes", readings_)});
    if (!options.wanted_lines) continue;
    LineListWriter wanted(tasks.back().line_list = work_path("wanted", readings_));
    for (const uint64_t line : options.wanted_lines(file, 0, UINT64_MAX)) wanted.add(line);
    wanted.flush();
  }
  ask_([options, tasks] { return nb::make_tuple("read", cutting_to_python(options), tasks_to_python(tasks)); });
  for (size_t file = 0; file < files.size(); ++file) {
    replay_notes(tasks[file].result, [&](const dedup::Pieces& pieces) {
      engine_.check_not_cancelled();
      sink.on_pieces(file, pieces);
    });
    sink.on_end(file, std::nullopt);
    // The tasks that read the inputs need the sketches of the other data.
    if (!files[file].is_other_data) std::remove(tasks[file].result.c_str());
  }
}

void PythonWorkers::drop(size_t input, uint64_t line) {
  list_drops_up_to(input);
  drops_->add(line);
}

void PythonWorkers::write(dedup::OutputFolder& output) {
  list_drops_up_to(inputs_.size() - 1);
  drops_->flush();
  drops_.reset();  // on a network mount, other nodes see a file once it is closed
  std::vector<ShardTask> tasks;
  tasks.reserve(inputs_.size());
  for (size_t input = 0; input < inputs_.size(); ++input)
    tasks.push_back({inputs_[input].path, work_path("dropped", input), work_path("copy", input)});
  ask_([tasks] { return nb::make_tuple("copy", tasks_to_python(tasks)); });
  for (size_t input = 0; input < inputs_.size(); ++input) output.adopt(input, tasks[input].result);
}

std::string PythonWorkers::work_path(const char* kind, size_t number) const {
  return scratch_ + '/' + kind + '-' + std::to_string(number);
}

void PythonWorkers::list_drops_up_to(size_t input) {
  for (; drop_lists_ <= input; ++drop_lists_) {
    if (drops_) drops_->flush();
    drops_.emplace(work_path("dropped", drop_lists_));
  }
}

nb::dict totals_to_python(const RepeatTotals& totals) {
  nb::dict counts, test_files;
  counts["rows"] = totals.lines;
  counts["repeats"] = totals.repeats;
  counts["keyless"] = totals.keyless;
  counts["bad_rows"] = totals.bad_rows;
  counts["side_files"] = totals.skipped.side_files;
  counts["links"] = totals.skipped.links;
  counts["special_files"] = totals.skipped.special_files;
  counts["second_names"] = totals.skipped.second_names;
  counts["known"] = totals.known;
  counts["near"] = totals.near;
  counts["overlapping"] = totals.overlapping;
  counts["crowded"] = totals.crowded;
  counts["textless"] = totals.textless;
  for (const auto& file : totals.test_files)
    test_files[name_to_python(file.path)] = nb::make_tuple(file.records, file.found, file.too_short);
  counts["test_files"] = test_files;
  return counts;
}

}  // namespace hopsum::python
