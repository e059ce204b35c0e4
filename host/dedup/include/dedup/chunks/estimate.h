#pragma once

#include "dedup/scan.h"

namespace hopsum::dedup {

enum class Method { kFiles, kBlocks, kChunks };

struct EstimateOptions {
  bool files = true, blocks = true, chunks = true;
  size_t block_size = size_t{64} << 10, chunk_size = size_t{64} << 10;
  // Hears of each block and chunk, once all of its file has been read unchanged.
  std::function<void(Method, const std::string& path, uint64_t offset, uint64_t length, ByteView digest)> on_piece = {};
};

struct Savings {
  Method method;
  uint64_t pieces = 0, unique_pieces = 0, bytes = 0, unique_bytes = 0;
};

// Reads each file once, and works out what each method would save.
std::vector<Savings> estimate(const Scan& scanned, const Context& context, const EstimateOptions& options);

}  // namespace hopsum::dedup
