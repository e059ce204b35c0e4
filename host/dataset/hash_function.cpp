#include "dataset/hash_function.h"

#include <fmt/format.h>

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

class KoalaSink : public MessageSink {
 public:
  KoalaSink(const Key& key, std::atomic<uint64_t>& progress) : prf_(keyed_prf(key)), progress_(progress) {}

  void absorb(Range range) override {
    size_ += range.size;
    while (range.size > 0) {
      const Range piece = range.take(std::min<uint64_t>(range.size, kSliceSize));
      prf_.absorb(piece.view(scratch_));
      progress_ += piece.size;
    }
  }

  HashOutput finish() override { return HashOutput::of(copy_of(prf_.tag()), size_, {{"cpu", size_}}); }

 private:
  koala::Prf prf_;
  std::atomic<uint64_t>& progress_;
  Buffer scratch_;
  uint64_t size_ = 0;
};

}  // namespace

Key::Key(const std::string& path) : buffer_(kMaxKeySize + 1) {
  with_error_prefix(path, [&] {
    size_ = File::open(path)->read_next(buffer_.bytes());
    if (size_ == 0) throw Error(ErrorKind::kInvalidArgument, "the key file is empty");
    if (size_ <= kMaxKeySize) return;
    wipe(buffer_.data(), size_);
    throw Error(ErrorKind::kInvalidArgument, "a key is limited to 1 MiB");
  });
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
  return (key_ && unkeyed_ ? "HopMAC-" : "") + std::string(parameters_.algorithm.tag);
}

Bytes HashFunction::fingerprint() const {
  const std::string description =
      fmt::format("{} {} {} {}", tag(), parameters_.length, parameters_.domain.value_or(kDefaultDomain),
                  to_hex(parameters_.customization));
  const Parameters apart{kKt128, 32, copy_of(bytes_of("hopsum recipe fingerprint"))};
  return key_ ? hopmac(key_->bytes(), bytes_of(description), apart) : hopsum::hash(bytes_of(description), apart);
}

HashOutput HashFunction::apply_key(HashOutput inner) const {
  if (!key_) return inner;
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

HashOutput HashFunction::hash(const std::shared_ptr<File>& file, Executor& executor, Caching caching) const {
  if (unkeyed_) return apply_key(hash_file(file, executor, *unkeyed_, caching));
  KoalaSink sink(*key_, executor.progress);
  return hash_file(file, file->prepare_ranges(caching), executor, sink);
}

}  // namespace hopsum
