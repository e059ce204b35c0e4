#include "hash_object.h"

#include <unistd.h>

#include <algorithm>

#include "hopsum/hopmac.h"
#include "operation_window.h"
#include "tensors.h"

namespace hopsum::python {
namespace {

std::variant<Hasher, koala::Prf> first_state(const Parameters& parameters, const std::optional<nb::bytes>& key) {
  if (key && parameters.algorithm == kKoala) {
    if (parameters != Parameters{kKoala})
      throw Error(ErrorKind::kInvalidArgument, "Koala takes only a key, and its output is 32 bytes");
    return koala::Prf(koala::initial_string(view_of(*key)));
  }
  parameters.validate();
  if (key) hopmac(view_of(*key), {}, {parameters.algorithm});  // throws if the two do not go together
  return Hasher(parameters.algorithm);
}

}  // namespace

struct HashObject::Absorber : Consumer {
  explicit Absorber(State start) : state(std::move(start)) {}
  void on_bytes(ByteView bytes) override {
    std::visit([&](auto& function) { function.absorb(bytes); }, state);
  }
  void on_chaining_values(ByteView cvs) override { std::get<Hasher>(state).absorb_chaining_values(cvs); }

  State state;
};

HashObject::HashObject(Parameters parameters, const std::optional<nb::bytes>& key)
    : parameters_(std::move(parameters)),
      key_(parameters_.algorithm == kKoala ? std::nullopt : key),
      state_(first_state(parameters_, key)) {}

void HashObject::update(nb::handle data) {
  if (nb::isinstance<nb::bytes>(data) && !updater_) {
    if (const ByteView bytes = view_of(nb::borrow<nb::bytes>(data)); bytes.size() < kMinSizeWithoutGil)
      return absorb(bytes);
  }
  const View view(data);
  const Range range = range_of(view);
  wait_for_turn();
  if (view.is_plain() && range.size < kMinSizeWithoutGil) return absorb(view.layout().span());

  updater_ = {getpid(), std::this_thread::get_id()};
  const std::unique_ptr<HashObject, void (*)(HashObject*)> turn(this, [](HashObject* self) { self->updater_.reset(); });
  ProcessEngine& engine = view.gpu() ? ProcessEngine::for_tensors() : ProcessEngine::for_host();
  if (view.is_plain() && engine.is_too_little(range.size)) return without_gil([&] { absorb(view.layout().span()); });
  const auto absorber = std::make_shared<Absorber>(state_);
  OperationWindow window(engine);
  if (parameters_.algorithm.is_tree()) {
    window.feed(range, Product::kChainingValues, absorber, parameters_.algorithm, std::get<Hasher>(state_).size());
  } else {
    window.feed(range, Product::kBytes, absorber);
  }
  window.finish();
  state_ = std::move(absorber->state);
}

nb::bytes HashObject::digest(std::optional<uint64_t> length) {
  wait_for_turn();
  if (const auto* prf = std::get_if<koala::Prf>(&state_)) {
    if (length.value_or(koala::kTagSize) != koala::kTagSize)
      throw Error(ErrorKind::kInvalidArgument, "Koala's output is 32 bytes");
    return to_python(prf->tag());
  }
  NewBytes digest(length.value_or(parameters_.length));
  Hasher hasher = std::get<Hasher>(state_);
  hasher.finish(parameters_.customization, parameters_.domain);
  if (key_) {
    Bytes inner(hopmac_inner_parameters(parameters_).length);
    hasher.squeeze(inner);
    hasher = hopmac_outer(view_of(*key_), inner, parameters_.algorithm);
  }
  constexpr size_t kStep = size_t{64} << 20;
  for (MutableBytes room = digest.room; !room.empty(); room = room.subspan(std::min(kStep, room.size()))) {
    if (room.size() > kStep && PyErr_CheckSignals() != 0) throw nb::python_error();
    hasher.squeeze(room.first(std::min(kStep, room.size())));
  }
  if (key_) hasher.reset();
  return std::move(digest.object);
}

HashObject HashObject::copy() {
  wait_for_turn();
  return *this;
}

void HashObject::absorb(ByteView bytes) {
  std::visit([&](auto& function) { function.absorb(bytes); }, state_);
}

// Sharing one object is rare, so it polls, and an object that is not shared pays for no lock.
void HashObject::wait_for_turn() const {
  while (updater_) {
    if (updater_->process != getpid()) refuse("another thread was updating this object when the process forked");
    if (updater_->thread == std::this_thread::get_id())
      refuse("a signal handler cannot use the object whose update it interrupted");
    without_gil([] { std::this_thread::sleep_for(std::chrono::microseconds(100)); });
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }
}

}  // namespace hopsum::python
