// usage: hash_on_daemon ADDRESS FILE
#include <hopsum/client.h>

#include <cstdio>

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  try {
    hopsum::Client client({.servers = {argv[1]}});
    for (const uint8_t byte : client.hash_file(argv[2]).digest) std::printf("%02x", byte);
    std::printf("\n");
  } catch (const hopsum::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
