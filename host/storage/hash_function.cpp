#include "storage/hash_function.h"

#include <algorithm>

#include "core/wipe.h"
#include "hopsum/hopmac.h"
#include "hopsum/koala.h"
#include "support/text.h"

namespace hopsum {
namespace {

constexpr size_t kMaxKeySize = size_t{1} << 20;

koala::Prf keyed_prf(const Key& key) {
  koala::State initial = koala::initial_string(key.bytes());
  const koala::Prf prf(initial);
  wipe(initial.data(), initial.size());
  return prf;
}

struct KoalaHash : Consumer {
  explicit KoalaHash(const Key& key) : prf(keyed_prf(key)) {}
  void on_bytes(ByteView bytes) override { prf.absorb(bytes); }

  koala::Prf prf;
};

}  // namespace

Key::Key(const std::function<size_t(MutableBytes)>& fill) : buffer_(kMaxKeySize + 1), size_(fill(buffer_.bytes())) {
  if (size_ == 0) throw RequestError("the key is empty");
  if (size_ <= kMaxKeySize) return;
  wipe(buffer_.data(), size_);
  throw RequestError("a key is limited to 1 MiB");
}

std::shared_ptr<const Key> make_key(ByteView bytes) {
  return std::make_shared<const Key>([&](MutableBytes room) {
    const size_t size = std::min(bytes.size(), room.size());
    std::copy_n(bytes.begin(), size, room.begin());
    return size;
  });
}

std::shared_ptr<const Key> read_key(const std::string& path) {
  return std::make_shared<const Key>(
      [&](MutableBytes room) { return with_error_prefix(path, [&] { return File::open(path)->read_next(room); }); });
}

Key::~Key() { wipe(buffer_.data(), size_); }

HashFunction::HashFunction(Parameters parameters, std::shared_ptr<const Key> key)
    : parameters_(std::move(parameters)), key_(std::move(key)) {
  if (parameters_.algorithm != kKoala || !key_) {
    parameters_.validate();
    unkeyed_ = std::make_shared<const Parameters>(key_ ? hopmac_inner_parameters(parameters_) : parameters_);
    return;
  }
  if (parameters_ != Parameters{kKoala}) {
    throw Error(ErrorKind::kInvalidArgument,
                "Koala takes no customization and no domain byte, and its output is 32 bytes");
  }
  keyed_prf(*key_);
}

std::string HashFunction::tag() const {
  std::string tag = key_ && unkeyed_ ? "HopMAC-" : "";
  for (const OutputPart& part : members_of(parameters_.algorithm))
    (tag += part.offset > 0 ? "+" : "") += part.algorithm.tag;
  return tag;
}

Bytes HashFunction::fingerprint() const {
  const std::string description = tag() + ' ' + std::to_string(parameters_.length) + ' ' +
                                  std::to_string(parameters_.domain.value_or(kDefaultDomain)) + ' ' +
                                  to_hex(parameters_.customization);
  const Parameters apart{kKt128, 32, copy_of(bytes_of("hopsum recipe fingerprint"))};
  return key_ ? hopmac(key_->bytes(), bytes_of(description), apart) : hopsum::hash(bytes_of(description), apart);
}

HashOutput HashFunction::apply_key(HashOutput inner) const {
  if (!key_ || !unkeyed_) return inner;
  const auto wipe_and_delete = [](Hasher* hasher) {
    hasher->reset();
    delete hasher;
    wipe_stack();
  };
  const std::shared_ptr<Hasher> outer(
      new Hasher(hopmac_outer(key_->bytes(), inner.first(unkeyed_->length), parameters_.algorithm)), wipe_and_delete);
  inner.squeeze = [outer](MutableBytes output) { outer->squeeze(output); };
  return inner;
}

Operation HashFunction::start(Engine& engine, std::shared_ptr<Source> source, OperationOptions options) const {
  if (unkeyed_) return engine.start(std::move(source), *unkeyed_, std::move(options));
  const auto serial = std::make_shared<KoalaHash>(*key_);
  options.product = Product::kBytes;
  options.consumer = serial;
  options.on_done = [serial, then = std::move(options.on_done)](const std::exception_ptr& error, HashOutput read) {
    then(error, HashOutput::of(copy_of(serial->prf.tag()), read.size, std::move(read.usage)));
  };
  return engine.start(std::move(source), parameters_, std::move(options));
}

HashOutput HashFunction::hash(Engine& engine, std::shared_ptr<Source> source, OperationOptions options) const {
  HashOutput inner;
  options.on_done = [&](const std::exception_ptr& /*thrown by wait*/, HashOutput output) { inner = std::move(output); };
  start(engine, std::move(source), std::move(options)).wait();
  return apply_key(std::move(inner));
}

}  // namespace hopsum
