#pragma once

#include <thread>
#include <variant>

#include "hopsum/koala.h"
#include "interpreter.h"

namespace hopsum::python {

// What hopsum.new gives: one message in pieces, with hashlib's interface. Threads may share one.
class HashObject {
 public:
  // With a key it is HopMAC, or Koala.
  explicit HashObject(Parameters parameters = {}, const std::optional<nb::bytes>& key = {});

  // One that fails or is interrupted leaves the object as it was.
  void update(nb::handle data);

  nb::bytes digest(std::optional<uint64_t> length = {});
  HashObject copy();
  const Parameters& parameters() const { return parameters_; }
  bool is_hopmac() const { return key_.has_value(); }

 private:
  using State = std::variant<Hasher, koala::Prf>;
  struct Absorber;

  void absorb(ByteView bytes);
  void wait_for_turn() const;

  Parameters parameters_;
  std::optional<nb::bytes> key_;  // for HopMAC
  State state_;

  // Who is in an update, without the GIL. The GIL guards this.
  struct Updater {
    pid_t process;
    std::thread::id thread;
  };
  std::optional<Updater> updater_;
};

}  // namespace hopsum::python
