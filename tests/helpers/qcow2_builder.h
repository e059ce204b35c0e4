// Writes qcow2 images from the specification, so that the reader is tested where there is no qemu-img.
#pragma once

#include <algorithm>
#include <numeric>

#include "helpers/support.h"

namespace hopsum::test {

inline void put_big_endian(Bytes& bytes, size_t offset, size_t size, uint64_t value) {
  for (size_t index = size; index-- > 0; value >>= 8) bytes.at(offset + index) = value & 0xFF;
}

struct Qcow2Layout {
  size_t size = 256 * kKiB;
  int version = 3, cluster_bits = 14;
  bool has_subclusters = false, is_zstd = false;
  std::string backing = {}, backing_format = {};
};

// Clusters of every kind, at random and stored out of order. It has no reference counts, which readers never need.
class Qcow2Builder {
 public:
  // `below` is what the guest sees of the backing file.
  explicit Qcow2Builder(const Qcow2Layout& layout, uint64_t seed = 1, Bytes below = {})
      : disk(std::move(below)), layout_(layout), random_(seed) {
    const size_t clusters = (layout.size + cluster_ - 1) / cluster_, entry_size = layout.has_subclusters ? 16 : 8;
    const size_t in_table = cluster_ / entry_size, tables = (clusters + in_table - 1) / in_table;
    disk.resize(layout.size);
    disk.resize(clusters * cluster_);
    file.resize(cluster_ + 8 * tables);
    write_header(tables);
    std::vector<size_t> order(clusters), table_places(tables);
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.begin() + clusters / 2, random_);
    for (const size_t cluster : order) {
      if (cluster / in_table % 3 == 1) continue;  // no table at all
      size_t& table = table_places[cluster / in_table];
      if (table == 0) put_big_endian(file, cluster_ + cluster / in_table * 8, 8, table = append(Bytes(cluster_)));
      write_cluster(cluster * cluster_, table + cluster % in_table * entry_size);
    }
    disk.resize(layout.size);
  }

  Bytes file, disk;

 private:
  void write_header(size_t tables) {
    put_big_endian(file, 0, 4, 0x514649FB);
    put_big_endian(file, 4, 4, layout_.version);
    put_big_endian(file, 20, 4, layout_.cluster_bits);
    put_big_endian(file, 24, 8, layout_.size);
    put_big_endian(file, 36, 4, tables);
    put_big_endian(file, 40, 8, cluster_);
    const size_t end = layout_.version == 2 ? 72 : 112;
    if (layout_.version == 3) {
      put_big_endian(file, 72, 8, (layout_.is_zstd ? 8 : 0) | (layout_.has_subclusters ? 16 : 0));
      put_big_endian(file, 100, 4, end);
      file[104] = layout_.is_zstd ? 1 : 0;
    }
    if (!layout_.backing_format.empty()) {
      put_big_endian(file, end, 4, 0xE2792ACA);
      put_big_endian(file, end + 4, 4, layout_.backing_format.size());
      std::ranges::copy(layout_.backing_format, &file[end + 8]);
    }
    if (layout_.backing.empty()) return;
    put_big_endian(file, 8, 8, 160);
    put_big_endian(file, 16, 4, layout_.backing.size());
    std::ranges::copy(layout_.backing, &file[160]);
  }

  size_t append(const Bytes& bytes, bool is_aligned = true) {
    if (is_aligned) file.resize((file.size() + cluster_ - 1) / cluster_ * cluster_);
    file.insert(file.end(), bytes.begin(), bytes.end());
    return file.size() - bytes.size();
  }

  // As one block that is stored as it is, which both formats allow.
  Bytes packed(const Bytes& data) const {
    const auto byte = [](size_t value) { return static_cast<uint8_t>(value); };
    const size_t size = data.size();
    Bytes stream =
        layout_.is_zstd
            ? Bytes{0x28, 0xB5, 0x2F, 0xFD, 0, 7 << 3, byte(size << 3 | 1), byte(size >> 5), byte(size >> 13)}
            : Bytes{1, byte(size), byte(size >> 8), byte(~size), byte(~size >> 8)};
    stream.insert(stream.end(), data.begin(), data.end());
    return stream;
  }

  void write_cluster(size_t offset, size_t entry) {
    const Bytes data = random_bytes(cluster_, random_());
    const uint64_t kind = random_() % 6;
    if (kind == 0) return;
    if (kind == 1) {
      const Bytes stream = packed(data);
      const uint64_t place = append(stream, false), more_sectors = (place + stream.size() - 1) / 512 - place / 512;
      put_big_endian(file, entry, 8, uint64_t{1} << 62 | more_sectors << (70 - layout_.cluster_bits) | place);
      std::ranges::copy(data, &disk[offset]);
    } else if (layout_.has_subclusters) {
      const uint32_t stored = kind == 2 ? UINT32_MAX : random_(), zeros = random_() & ~stored;
      put_big_endian(file, entry, 8, append(data));
      put_big_endian(file, entry + 8, 8, uint64_t{zeros} << 32 | stored);
      for (size_t part = 0, size = cluster_ / 32; part < 32; ++part) {
        if ((stored >> part & 1) != 0) std::copy_n(&data[part * size], size, &disk[offset + part * size]);
        if ((zeros >> part & 1) != 0) std::fill_n(&disk[offset + part * size], size, 0);
      }
    } else if (kind <= 3 && layout_.version == 3) {
      put_big_endian(file, entry, 8, (kind == 2 ? append(data) : 0) | 1);  // zeros, whatever it still has stored
      std::fill_n(&disk[offset], cluster_, 0);
    } else {
      put_big_endian(file, entry, 8, uint64_t{1} << 63 | append(data));
      std::ranges::copy(data, &disk[offset]);
    }
  }

  const Qcow2Layout layout_;
  const size_t cluster_ = size_t{1} << layout_.cluster_bits;
  std::mt19937_64 random_;
};

}  // namespace hopsum::test
