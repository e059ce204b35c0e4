/* The C interface: a message in pieces, a buffer, and a file. */
#include <hopsum/hopsum.h>
#include <stdio.h>

static int print(int status, const uint8_t* digest) {
  if (status != 0) return fprintf(stderr, "%s\n", hopsum_last_error());
  for (int index = 0; index < 32; ++index) printf("%02x", digest[index]);
  printf("\n");
  return 0;
}

int main(int argc, char** argv) {
  uint8_t digest[32];
  hopsum_hasher* hasher = hopsum_hasher_new(NULL);
  int failed =
      print(hopsum_hasher_absorb(hasher, "abc", 3) || hopsum_hasher_squeeze(hasher, digest, sizeof digest), digest);
  hopsum_hasher_free(hasher);

  hopsum_engine* engine = hopsum_engine_new(0);
  failed |= print(hopsum_hash(engine, NULL, "abc", 3, digest, sizeof digest), digest);
  if (argc > 1) failed |= print(hopsum_hash_file(engine, NULL, argv[1], digest, sizeof digest), digest);
  hopsum_engine_free(engine);
  return failed != 0;
}
