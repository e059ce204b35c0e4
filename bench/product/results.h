// What a run of the benchmark found. The reports are made from this alone.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace hopsum::bench {

// A limit that was found in the same run.
struct Ceiling {
  std::string stage;
  double rate = 0;  // GB/s, like every rate here
};

struct Row {
  std::string section, name;
  uint64_t size = 0;  // of a message, an item or a file
  bool measured = false;
  double rate = 0, slowest = 0, fastest = 0, cpu_seconds_per_gb = 0;
  Ceiling ceiling = {};

  double spread() const { return (fastest - slowest) / rate; }
};

struct Results {
  std::string cpu_name, gpu_name;  // or why there is none
  bool has_gpu = false, quick = false;
  double free_share = 1;  // of the cores' time: what other work left for the benchmark
  std::vector<Row> rows = {};

  // Null if it was not measured.
  const Row* find(std::string_view section, std::string_view name, uint64_t size) const {
    for (const Row& row : rows) {
      if (row.measured && row.section == section && row.name == name && row.size == size) return &row;
    }
    return nullptr;
  }
};

// Sections that the summary looks rows up by.
inline constexpr const char* kCeilings = "Ceilings";
inline constexpr const char* kMessages = "KT128";
inline constexpr const char* kTensors = "A model's 291 tensors";
inline constexpr const char* kBatches = "Batches";
inline constexpr const char* kGrouping = "Grouping 32-byte digests";
inline constexpr const char* kFile = "A file";
inline constexpr const char* kCachedFile = "A cached file, whole programs";
inline constexpr const char* kCachedFolder = "A cached folder, whole programs";
inline constexpr const char* kOverGrpc = "A file over gRPC";
inline constexpr const char* kOverDistance = "A file through a proxy that adds delay";
inline constexpr const char* kUncachedFile = "An uncached file";
inline constexpr const char* kUncachedFolder = "An uncached folder";

// And the names of those rows.
inline constexpr const char* kOneThread = "one thread";
inline constexpr const char* kAllCores = "all cores";
inline constexpr const char* kAuto = "auto";  // the CPU, with any GPUs
inline constexpr const char* kGpu = "GPU";
inline constexpr const char* kLeafKernel = "KT128 GPU leaf kernel";
inline constexpr const char* kFromDevice = "GPU, device memory";
inline constexpr const char* kFromPinned = "GPU, pinned memory";
inline constexpr const char* kFromPageable = "GPU, pageable memory";
inline constexpr const char* kHashBatch = "HashBatch";
inline constexpr const char* kOnServer = "--on-server, warm daemon";
inline constexpr const char* kEightStreams = "8 streams";
inline constexpr const char* kNear = "striped, no delay";
inline constexpr const char* kFar = "striped, 20 ms";
inline constexpr const char* kProgram = "hopsum";  // the names of its other runs start with this too

}  // namespace hopsum::bench
