#include "hopsum/hopsum.h"

#include <algorithm>

#include "hopsum/cuda.h"

struct hopsum_engine {
  explicit hopsum_engine(unsigned threads)
      : engine({.threads = threads,
                .find_devices = hopsum::cuda::find_devices,
                .gpu_start_bytes = hopsum::EngineOptions::kNever}) {}

  hopsum::Engine engine;
};

struct hopsum_hasher {
  hopsum::Parameters parameters;
  hopsum::Hasher hasher;
  bool finished = false;
};

namespace {

using namespace hopsum;

thread_local std::string last_error;

template <class Work>
int guarded(Work work) noexcept {
  try {
    work();
    return 0;
  } catch (const std::exception& error) {
    last_error = error.what();
    return 1;
  }
}

template <class T>
T* needed(T* pointer, bool is_used = true) {
  if (pointer == nullptr && is_used) throw Error(ErrorKind::kInvalidArgument, "an argument is a null pointer");
  return pointer;
}

ByteView view(const void* data, size_t size) { return {static_cast<const uint8_t*>(needed(data, size > 0)), size}; }

Parameters parameters_of(const hopsum_function* function, size_t length) {
  const hopsum_function chosen = function != nullptr ? *function : hopsum_function{};
  const Algorithm* algorithm = chosen.algorithm != nullptr ? find_algorithm(chosen.algorithm) : &kKt128;
  if (algorithm == nullptr)
    throw Error(ErrorKind::kInvalidArgument, std::string("there is no algorithm ") + chosen.algorithm);
  Parameters parameters{*algorithm, length, copy_of(view(chosen.customization, chosen.customization_size))};
  if (chosen.domain != 0) parameters.domain = chosen.domain;
  parameters.validate();
  return parameters;
}

}  // namespace

const char* hopsum_last_error() { return last_error.c_str(); }

hopsum_engine* hopsum_engine_new(unsigned threads) {
  hopsum_engine* engine = nullptr;
  guarded([&] { engine = new hopsum_engine(threads); });
  return engine;
}

void hopsum_engine_free(hopsum_engine* engine) { delete engine; }

int hopsum_hash(hopsum_engine* engine, const hopsum_function* function, const void* data, size_t size, uint8_t* output,
                size_t output_size) {
  return guarded([&] {
    std::ranges::copy(needed(engine)->engine.hash(view(data, size), parameters_of(function, output_size)).digest,
                      needed(output));
  });
}

int hopsum_hash_file(hopsum_engine* engine, const hopsum_function* function, const char* path, uint8_t* output,
                     size_t output_size) {
  return guarded([&] {
    std::ranges::copy(needed(engine)->engine.hash_file(needed(path), parameters_of(function, output_size)).digest,
                      needed(output));
  });
}

int hopsum_hash_device(hopsum_engine* engine, const hopsum_function* function, int gpu, const void* data, uint64_t size,
                       void* stream, uint8_t* output, size_t output_size) {
  const hopsum_buffer message{data, size};
  return hopsum_hash_device_batch(engine, function, gpu, &message, 1, stream, output, output_size);
}

int hopsum_hash_device_batch(hopsum_engine* engine, const hopsum_function* function, int gpu,
                             const hopsum_buffer* messages, size_t count, void* stream, uint8_t* outputs,
                             size_t output_size) {
  return guarded([&] {
    std::vector<ByteView> views;
    for (const hopsum_buffer& message : std::span(needed(messages, count > 0), count))
      views.push_back(view(message.data, message.size));
    const Result result =
        cuda::hash_batch(needed(engine)->engine, gpu, views, stream, parameters_of(function, output_size));
    std::ranges::copy(result.digest, needed(outputs, count > 0));
  });
}

hopsum_hasher* hopsum_hasher_new(const hopsum_function* function) {
  hopsum_hasher* hasher = nullptr;
  guarded([&] {
    const Parameters parameters = parameters_of(function, 1);
    hasher = new hopsum_hasher{parameters, Hasher(parameters.algorithm)};
  });
  return hasher;
}

int hopsum_hasher_absorb(hopsum_hasher* hasher, const void* data, size_t size) {
  return guarded([&] { needed(hasher)->hasher.absorb(view(data, size)); });
}

int hopsum_hasher_squeeze(hopsum_hasher* hasher, uint8_t* output, size_t output_size) {
  return guarded([&] {
    if (!needed(hasher)->finished) hasher->hasher.finish(hasher->parameters.customization, hasher->parameters.domain);
    hasher->finished = true;
    hasher->hasher.squeeze({needed(output), output_size});
  });
}

void hopsum_hasher_free(hopsum_hasher* hasher) { delete hasher; }
