#pragma once

#include "dedup/corpus/shard_workers.h"
#include "interpreter.h"
#include "shard_notes.h"

namespace hopsum::python {

// Leaves the shards to hopsum._corpus.workers, by asking it these questions:
//
//   ("listed", [(path, name of its copy, version)], index of the first input, whether there are saved digests)
//   ("take_on", scratch folder), whose answer is that of ShardWorkers::take_on
//   ("read", how to cut, [(path, list of the wanted lines or None, notes to write)])
//   ("copy", [(path, list of the dropped lines, copy to write)])
class PythonWorkers : public dedup::ShardWorkers {
 public:
  // It is called with the GIL, and holds no Python object.
  using Question = std::function<nb::object()>;

  PythonWorkers(Engine& engine, std::function<bool(Question)> ask) : engine_(engine), ask_(std::move(ask)) {}

  void on_listed(const dedup::Comparison& data, bool has_digest_sets) override;
  bool take_on(dedup::OutputFolder& output) override;
  void cut(std::span<const dedup::ScannedFile> files, const dedup::CutOptions& options,
           dedup::PieceSink& sink) override;
  void drop(size_t input, uint64_t line) override;
  void write(dedup::OutputFolder& output) override;

  const std::string& scratch() const { return scratch_; }

 private:
  std::string work_path(const char* kind, size_t number) const;
  void list_drops_up_to(size_t input);

  Engine& engine_;  // which says when the job is cancelled
  std::function<bool(Question)> ask_;
  std::span<const dedup::ScannedFile> inputs_;
  std::string scratch_;
  size_t readings_ = 0, drop_lists_ = 0;
  std::optional<LineListWriter> drops_;  // the last of those lists
};

// The keywords of hopsum.Deduplicated, less `files`.
nb::dict totals_to_python(const RepeatTotals& totals);

}  // namespace hopsum::python
