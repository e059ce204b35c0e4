#include "tensors.h"

#include <utility>

#include "operation_window.h"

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
  OperationWindow(ProcessEngine::for_tensors()).feed(span, Product::kBytes, copy).finish();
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

TensorBatch::TensorBatch(Parameters parameters)
    : parameters_(std::move(parameters)), engine_(ProcessEngine::for_tensors().get()) {}

void TensorBatch::add(nb::handle name, nb::handle tensor) {
  Tensor& added = tensors_.emplace_back(name, tensor);
  const uint64_t size = added.view.layout().size();
  const Home home{size > 0 ? added.view.gpu() : std::nullopt, added.view.stream()};
  const auto [digest, is_new] = digests_[home].try_emplace(added.view.layout());
  added.digest = digest;
  if (!is_new) return;
  unstarted_[home].push_back(digest);
  if (home.first && wave_sizes_.ends_with(size)) start_wave();
}

void TensorBatch::start_wave() {
  const auto unstarted = std::exchange(unstarted_, {});
  size_t count = 0, size = 0;
  for (const auto& [home, tensors] : unstarted) count += tensors.size();
  if (__builtin_mul_overflow(count, parameters_.length, &size) || size > Bytes().max_size()) throw std::bad_alloc();
  Wave& wave = waves_.emplace_back(Bytes(size));

  std::vector<MessageRun> messages;
  for (const auto& [home, tensors] : unstarted) {
    std::vector<ByteView> spans;
    for (const auto tensor : tensors) spans.push_back(tensor->first.span());
    const std::vector<MessageRun> located =
        home.first ? locate(*home.first, home.second, spans) : std::vector<MessageRun>();
    auto span = located.begin();
    for (const auto tensor : tensors) {
      auto& [layout, digest] = *tensor;
      digest = &wave.digests[messages.size() * parameters_.length];
      messages.push_back({home.first ? range_from(layout, (span++)->bytes) : layout.range()});
    }
  }
  wave.work.emplace([&](OperationOptions options) {
    return engine_->start_batch(std::move(messages), parameters_, wave.digests, std::move(options));
  });
}

HashOutput TensorBatch::finish(const nb::dict& digests) {
  if (!unstarted_.empty()) start_wave();
  HashOutput total;
  for (Wave& wave : waves_) {
    const HashOutput output = wave.work->wait();
    total.size += output.size;
    add_usage(total.usage, output.usage);
  }
  for (const Tensor& tensor : tensors_) digests[tensor.name] = to_python({tensor.digest->second, parameters_.length});
  abandon();
  return total;
}

void TensorBatch::abandon() {
  waves_.clear();
  wave_sizes_ = {};
  unstarted_.clear();
  digests_.clear();
  tensors_.clear();
}

}  // namespace hopsum::python
