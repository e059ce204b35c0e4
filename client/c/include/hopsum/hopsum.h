/* hopsum's C interface, in libhopsum.so, for other languages to bind to.
 *
 * A function that returns int gives 0 on success. Otherwise hopsum_last_error() says why, and the output is not valid.
 * An output may have any length of at least 1 byte. */
#ifndef HOPSUM_HOPSUM_H
#define HOPSUM_HOPSUM_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* All zeros, or a null pointer to one, is KT128 with no customization. */
typedef struct hopsum_function {
  const char* algorithm; /* a name that `hopsum -a` takes, such as "kt128" or "sha256", but not "koala" */
  const void* customization;
  size_t customization_size;
  uint8_t domain; /* TurboSHAKE's; 0 for the default */
} hopsum_function;

/* Of this thread's last failed call. Valid until its next one. */
const char* hopsum_last_error(void);

/* All cores, and the GPUs that hold its input. Any number of threads may use one engine at once. Null on failure;
 * 0 threads means all. */
typedef struct hopsum_engine hopsum_engine;
hopsum_engine* hopsum_engine_new(unsigned threads);
void hopsum_engine_free(hopsum_engine* engine);

int hopsum_hash(hopsum_engine* engine, const hopsum_function* function, const void* data, size_t size, uint8_t* output,
                size_t output_size);
int hopsum_hash_file(hopsum_engine* engine, const hopsum_function* function, const char* path, uint8_t* output,
                     size_t output_size);

/* `data` is on the GPU with this ordinal, and is hashed once the work now in `stream` (a cudaStream_t) has run. */
int hopsum_hash_device(hopsum_engine* engine, const hopsum_function* function, int gpu, const void* data, uint64_t size,
                       void* stream, uint8_t* output, size_t output_size);

typedef struct hopsum_buffer {
  const void* data;
  uint64_t size;
} hopsum_buffer;

/* The same for many messages, such as a model's tensors, and far faster than a call for each.
 * `outputs` gets `count` digests of `output_size` bytes, one after another. */
int hopsum_hash_device_batch(hopsum_engine* engine, const hopsum_function* function, int gpu,
                             const hopsum_buffer* messages, size_t count, void* stream, uint8_t* outputs,
                             size_t output_size);

/* One message in pieces, on the calling thread. The first squeeze ends the message; later ones continue the output. */
typedef struct hopsum_hasher hopsum_hasher;
hopsum_hasher* hopsum_hasher_new(const hopsum_function* function);
int hopsum_hasher_absorb(hopsum_hasher* hasher, const void* data, size_t size);
int hopsum_hasher_squeeze(hopsum_hasher* hasher, uint8_t* output, size_t output_size);
void hopsum_hasher_free(hopsum_hasher* hasher);

#ifdef __cplusplus
}
#endif

#endif
