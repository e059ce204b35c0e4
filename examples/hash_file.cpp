// Hashes a message in pieces, and a file on all cores.
#include <hopsum/engine.h>

#include <cstdio>

namespace {

void print(hopsum::ByteView digest) {
  for (const uint8_t byte : digest) std::printf("%02x", byte);
  std::printf("\n");
}

}  // namespace

int main(int argc, char** argv) {
  hopsum::Hasher hasher(hopsum::kKt128);
  hasher.absorb(hopsum::bytes_of("a"));
  hasher.absorb(hopsum::bytes_of("bc"));
  hasher.finish();
  hopsum::Bytes digest(32);
  hasher.squeeze(digest);
  print(digest);

  try {
    hopsum::Engine engine;
    for (int index = 1; index < argc; ++index) print(engine.hash_file(argv[index]).digest);
  } catch (const hopsum::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
