// Streams in gzip and zstd. What else `gzip -d` reads also counts as gzip, and is written back as that.
#pragma once

#include "hopsum/engine.h"

namespace hopsum::dedup {

class Codec;

inline constexpr int kGzipFraming = 16;  // zlib wants it added to the window's bits

enum class Compression { kNone, kGzip, kZstd };

// By a file's first four bytes, and by its suffix.
Compression compression_of(std::string_view start);
Compression compression_for_name(std::string_view path);

// A file's content, decompressed if its first bytes call for that. Several streams in a row count as one.
class Decoder {
 public:
  // A zstd window may take half of `memory`. `engine` counts the file's own bytes.
  Decoder(std::shared_ptr<Source> file, uint64_t memory, Engine& engine);
  ~Decoder();

  Compression compression() const { return compression_; }

  // Fills `into` unless the content ends. Throws if the stream is damaged or cut short, or the file has changed.
  size_t read(MutableBytes into);

 private:
  size_t read_file(MutableBytes into);

  std::shared_ptr<Source> file_;
  Engine& engine_;
  Compression compression_;
  std::unique_ptr<Codec> codec_;
  Bytes input_;
  ByteView unused_;  // of `input_`
  bool has_file_ended_ = false, is_inside_stream_ = false;
};

// Writes one stream to a descriptor that it does not own.
class Encoder {
 public:
  static std::unique_ptr<Encoder> make(Compression compression, int descriptor);
  virtual ~Encoder() = default;

  virtual void write(ByteView bytes) = 0;
  virtual void finish() {}
};

}  // namespace hopsum::dedup
