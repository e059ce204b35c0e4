// A slow, plain KangarooTwelve, written from FIPS 202 and RFC 9861. It shares no code with the product.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <vector>

namespace reference {

using Bytes = std::vector<uint8_t>;
using State = std::array<uint64_t, 25>;

inline bool rc(int t) {
  uint8_t r = 1;
  for (int i = 0; i < t % 255; ++i) r = (r & 0x80) != 0 ? (r << 1) ^ 0x71 : r << 1;
  return (r & 1) != 0;
}

inline void keccak_p(State& a, int rounds) {
  static const auto kIota = [] {
    std::array<uint64_t, 24> constants{};
    for (int round = 0; round < 24; ++round) {
      for (int j = 0; j <= 6; ++j) constants[round] |= uint64_t{rc(j + 7 * round)} << ((1 << j) - 1);
    }
    return constants;
  }();
  for (int round = 24 - rounds; round < 24; ++round) {
    uint64_t c[5] = {};
    for (int i = 0; i < 25; ++i) c[i % 5] ^= a[i];
    for (int i = 0; i < 25; ++i) a[i] ^= c[(i + 4) % 5] ^ std::rotl(c[(i + 1) % 5], 1);
    State b{a[0]};
    for (int t = 0, x = 1, y = 0; t < 24; ++t) {
      const int to_x = y, to_y = (2 * x + 3 * y) % 5;
      b[to_x + 5 * to_y] = std::rotl(a[x + 5 * y], (t + 1) * (t + 2) / 2 % 64);
      x = to_x;
      y = to_y;
    }
    for (int i = 0; i < 25; ++i) a[i] = b[i] ^ (~b[i / 5 * 5 + (i + 1) % 5] & b[i / 5 * 5 + (i + 2) % 5]);
    a[0] ^= kIota[round];
  }
}

inline Bytes sponge(size_t rate, int rounds, Bytes input, uint8_t domain, size_t length) {
  input.push_back(domain);
  input.resize((input.size() + rate - 1) / rate * rate);
  input.back() ^= 0x80;
  State state{};
  for (size_t block = 0; block < input.size(); block += rate) {
    for (size_t i = 0; i < rate; ++i) state[i / 8] ^= uint64_t{input[block + i]} << (8 * (i % 8));
    keccak_p(state, rounds);
  }
  Bytes output;
  while (true) {
    for (size_t i = 0; i < rate; ++i) {
      if (output.size() == length) return output;
      output.push_back(state[i / 8] >> (8 * (i % 8)));
    }
    keccak_p(state, rounds);
  }
}

inline void append(Bytes& to, const Bytes& more) {
  for (const uint8_t byte : more) to.push_back(byte);
}

inline Bytes length_encode(uint64_t x) {
  Bytes digits;
  for (; x > 0; x /= 256) digits.push_back(x % 256);
  Bytes encoded(digits.rbegin(), digits.rend());
  encoded.push_back(digits.size());
  return encoded;
}

inline Bytes hash(const std::string& name, Bytes s, const Bytes& customization, size_t length, uint8_t domain = 0x1F) {
  const size_t rate = name.ends_with("128") ? 168 : 136, cv_size = 200 - rate;
  const int rounds = name == "m14" ? 14 : 12;
  if (name.starts_with("turboshake")) return sponge(rate, rounds, s, domain, length);

  append(s, customization);
  append(s, length_encode(customization.size()));
  if (s.size() <= 8192) return sponge(rate, rounds, s, 0x07, length);
  Bytes node(s.begin(), s.begin() + 8192);
  append(node, {3, 0, 0, 0, 0, 0, 0, 0});
  uint64_t leaves = 0;
  for (size_t at = 8192; at < s.size(); at += 8192, ++leaves) {
    append(node, sponge(rate, rounds, Bytes(s.begin() + at, s.begin() + std::min(at + 8192, s.size())), 0x0B, cv_size));
  }
  append(node, length_encode(leaves));
  append(node, {0xFF, 0xFF});
  return sponge(rate, rounds, node, 0x06, length);
}

}  // namespace reference
