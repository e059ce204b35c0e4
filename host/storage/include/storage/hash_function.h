#pragma once

#include "hopsum/job.h"
#include "input/file.h"

namespace hopsum {

// The exact bytes of a key, wiped when destroyed.
class Key {
 public:
  // `fill` writes the key into the room that it is given, and returns its size.
  explicit Key(const std::function<size_t(MutableBytes)>& fill);
  Key(const Key&) = delete;
  Key& operator=(const Key&) = delete;
  ~Key();

  ByteView bytes() const { return buffer_.bytes().first(size_); }

 private:
  Buffer buffer_;
  size_t size_ = 0;
};

// Any function, keyed or not. The key never reaches a daemon or a GPU.
class HashFunction {
 public:
  // Throws if the function and the key do not go together.
  explicit HashFunction(Parameters parameters, std::shared_ptr<const Key> key = nullptr);

  const Parameters& parameters() const { return parameters_; }
  const std::shared_ptr<const Key>& key() const { return key_; }

  // As in a tagged manifest line: "KT128", "HopMAC-KT128".
  std::string tag() const;

  // Tells this function from any other, and gives nothing of the key away.
  Bytes fingerprint() const;

  // What to hash the message with; null for Koala. `apply_key` makes the result of that the function's own.
  const std::shared_ptr<const Parameters>& unkeyed() const { return unkeyed_; }
  HashOutput apply_key(HashOutput inner) const;

  // `options.on_done` gets what `apply_key` takes.
  Operation start(Engine& engine, std::shared_ptr<Source> source, OperationOptions options) const;

  HashOutput hash(Engine& engine, std::shared_ptr<Source> source, OperationOptions options = {}) const;

 private:
  Parameters parameters_;
  std::shared_ptr<const Key> key_;
  std::shared_ptr<const Parameters> unkeyed_;
};

}  // namespace hopsum
