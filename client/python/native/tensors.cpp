#include "tensors.h"

#include <algorithm>
#include <tuple>

#include "hopsum/cuda.h"
#include "process_engine.h"

namespace hopsum::python {
namespace {

struct Downloader : Consumer {
  void on_bytes(ByteView more) override { bytes.insert(bytes.end(), more.begin(), more.end()); }

  Bytes bytes;
};

std::vector<MessageRun> locate(int gpu, uintptr_t stream, std::span<const ByteView> spans) {
  std::vector<MessageRun> located;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has only the number
  without_gil([&] { located = cuda::locate(gpu, spans, reinterpret_cast<void*>(stream)); });
  return located;
}

// For a view on a GPU whose library has not made it contiguous there.
Range gather_on_host(Layout layout, const Range& span) {
  const auto copy = std::make_shared<Downloader>();
  copy->bytes.reserve(span.size);
  ProcessEngine::for_tensors().feed(span, Product::kBytes, copy);
  layout.data = copy->bytes.data() + (layout.data - layout.span().data());
  const auto owner = std::make_shared<std::pair<Range, std::shared_ptr<Downloader>>>(layout.range(), copy);
  return {{owner, owner->first.source.get()}, 0, owner->first.size};
}

Range range_from(const Layout& layout, const Range& span) {
  return layout.axes.empty() ? span : gather_on_host(layout, span);
}

}  // namespace

Range range_of(const View& view) {
  if (!view.gpu() || view.layout().size() == 0) return view.layout().range();
  const ByteView span = view.layout().span();
  return range_from(view.layout(), locate(*view.gpu(), view.stream(), {&span, 1})[0].bytes);
}

void TensorBatch::add(nb::handle name, nb::handle tensor) { tensors_.emplace_back(name, tensor); }

HashOutput TensorBatch::hash(const Parameters& parameters, const nb::dict& digests) {
  // For each GPU and stream, or the host, the place in the batch of each distinct tensor.
  using Places = std::map<Layout, size_t>;
  std::map<std::pair<std::optional<int>, uintptr_t>, Places> homes;
  std::vector<const size_t*> places;
  for (const Tensor& tensor : tensors_) {
    const View& view = tensor.view;
    const std::optional<int> gpu = view.layout().size() > 0 ? view.gpu() : std::nullopt;
    places.push_back(&homes[{gpu, view.stream()}][view.layout()]);
  }

  std::vector<MessageRun> messages;
  for (auto& [home, layouts] : homes) {
    std::vector<ByteView> spans;
    for (const auto& [layout, place] : layouts) spans.push_back(layout.span());
    const std::vector<MessageRun> located =
        home.first ? locate(*home.first, home.second, spans) : std::vector<MessageRun>();
    auto span = located.begin();
    for (auto& [layout, place] : layouts) {
      place = messages.size();
      messages.push_back({home.first ? range_from(layout, (span++)->bytes) : layout.range()});
    }
  }

  const NewBytes all(messages.size(), parameters.length);
  HashOutput output = ProcessEngine::for_tensors().hash_batch(std::move(messages), parameters, all.room);
  for (size_t index = 0; index < tensors_.size(); ++index)
    digests[tensors_[index].name] = to_python(all.room.subspan(*places[index] * parameters.length, parameters.length));
  return output;
}

}  // namespace hopsum::python
