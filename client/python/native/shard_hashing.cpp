// A shard's summary is the shard with a chaining value in place of each whole leaf. What stays as bytes is the
// message's first chunk, and the parts of leaves at the shard's two ends.
#include "shard_hashing.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "input/buffer.h"
#include "operation_window.h"
#include "tensors.h"

namespace hopsum::python {
namespace {

struct Summarizer : Consumer {
  void on_bytes(ByteView bytes) override { summary.insert(summary.end(), bytes.begin(), bytes.end()); }
  void on_chaining_values(ByteView cvs) override { on_bytes(cvs); }

  Bytes summary;
};

nb::tuple summarize_shards(const nb::list& shards, const Parameters& parameters) {
  if (!parameters.algorithm.is_tree())
    refuse(std::string(parameters.algorithm.tag) + " has no leaves, so it cannot hash a sharded tensor");
  std::deque<View> views;
  std::map<std::tuple<std::optional<int>, Layout, uint64_t>, std::shared_ptr<Summarizer>> distinct;
  std::vector<const Summarizer*> summarizers;
  OperationWindow window(ProcessEngine::for_tensors());
  for (const nb::handle shard : shards) {
    const View& view = views.emplace_back(shard[0]);
    const auto start = nb::cast<uint64_t>(shard[1]);
    std::shared_ptr<Summarizer>& summarizer = distinct[{view.gpu(), view.layout(), start}];
    if (!summarizer) {
      summarizer = std::make_shared<Summarizer>();
      window.feed(range_of(view), Product::kChainingValues, summarizer, parameters.algorithm, start);
    }
    summarizers.push_back(summarizer.get());
  }
  const HashOutput& total = window.finish();
  nb::list summaries;
  for (const Summarizer* summarizer : summarizers) summaries.append(to_python(summarizer->summary));
  return nb::make_tuple(summaries, total.size, to_python(total.usage));
}

void absorb_summary(Hasher& hasher, uint64_t shard_size, ByteView summary) {
  const uint64_t first_leaf = std::max<uint64_t>(kChunkSize, round_up(hasher.size(), kChunkSize));
  const uint64_t head = std::min(shard_size, first_leaf - hasher.size()), tail = (shard_size - head) % kChunkSize;
  const uint64_t cvs = (shard_size - head) / kChunkSize * hasher.algorithm().cv_size;
  if (summary.size() != head + cvs + tail) refuse("a shard's summary does not fit its size");
  hasher.absorb(summary.first(head));
  if (cvs > 0) hasher.absorb_chaining_values(summary.subspan(head, cvs));
  hasher.absorb(summary.last(tail));
}

nb::bytes join_summaries(const std::vector<std::pair<uint64_t, nb::bytes>>& shards, const Parameters& parameters) {
  Hasher hasher(parameters.algorithm);
  for (const auto& [size, summary] : shards) absorb_summary(hasher, size, view_of(summary));
  hasher.finish(parameters.customization, parameters.domain);
  NewBytes digest(parameters.length);
  hasher.squeeze(digest.room);
  return std::move(digest.object);
}

}  // namespace

void bind_shard_hashing(nb::module_& module) {
  module.def("summarize_shards", summarize_shards);
  module.def("join_summaries", join_summaries);
}

}  // namespace hopsum::python
