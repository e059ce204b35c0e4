#include "dedup/corpus/compression.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "support/records.h"

namespace hopsum::dedup {

namespace {

constexpr size_t kEncodedBufferSize = size_t{128} << 10;

class PlainEncoder : public Encoder {
 public:
  explicit PlainEncoder(int descriptor) : descriptor_(descriptor) {}
  void write(ByteView bytes) override { write_all(descriptor_, bytes); }

 private:
  int descriptor_;
};

class GzipEncoder : public Encoder {
 public:
  explicit GzipEncoder(int descriptor) : descriptor_(descriptor) {
    if (deflateInit2(&stream_, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + kGzipFraming, 8, Z_DEFAULT_STRATEGY) !=
        Z_OK)
      throw std::bad_alloc();
  }
  GzipEncoder(const GzipEncoder&) = delete;
  GzipEncoder& operator=(const GzipEncoder&) = delete;
  ~GzipEncoder() override { deflateEnd(&stream_); }

  void write(ByteView bytes) override { encode(bytes, Z_NO_FLUSH); }
  void finish() override { encode({}, Z_FINISH); }

 private:
  void encode(ByteView bytes, int flush) {
    stream_.next_in = bytes.data();
    stream_.avail_in = bytes.size();
    do {
      stream_.next_out = output_.data();
      stream_.avail_out = output_.size();
      deflate(&stream_, flush);
      write_all(descriptor_, ByteView(output_).first(output_.size() - stream_.avail_out));
    } while (stream_.avail_out == 0);
  }

  int descriptor_;
  z_stream stream_{};
  Bytes output_ = Bytes(kEncodedBufferSize);
};

class ZstdEncoder : public Encoder {
 public:
  explicit ZstdEncoder(int descriptor) : descriptor_(descriptor) {
    if (!context_) throw std::bad_alloc();
    ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_checksumFlag, 1);
  }

  void write(ByteView bytes) override { encode(bytes, ZSTD_e_continue); }
  void finish() override { encode({}, ZSTD_e_end); }

 private:
  void encode(ByteView bytes, ZSTD_EndDirective directive) {
    ZSTD_inBuffer from{bytes.data(), bytes.size(), 0};
    for (bool more = true; more;) {
      ZSTD_outBuffer to{output_.data(), output_.size(), 0};
      const size_t left = ZSTD_compressStream2(context_.get(), &to, &from, directive);
      if (ZSTD_isError(left) != 0)
        throw Error(ErrorKind::kIo, std::string("cannot compress: ") + ZSTD_getErrorName(left));
      write_all(descriptor_, ByteView(output_).first(to.pos));
      more = directive == ZSTD_e_end ? left > 0 : from.pos < from.size;
    }
  }

  int descriptor_;
  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context_{ZSTD_createCCtx(), ZSTD_freeCCtx};
  Bytes output_ = Bytes(ZSTD_CStreamOutSize());
};

}  // namespace

Compression compression_for_name(std::string_view path) {
  if (path.ends_with(".gz")) return Compression::kGzip;
  return path.ends_with(".zst") || path.ends_with(".zstd") ? Compression::kZstd : Compression::kNone;
}

std::unique_ptr<Encoder> Encoder::make(Compression compression, int descriptor) {
  if (compression == Compression::kGzip) return std::make_unique<GzipEncoder>(descriptor);
  if (compression == Compression::kZstd) return std::make_unique<ZstdEncoder>(descriptor);
  return std::make_unique<PlainEncoder>(descriptor);
}

}  // namespace hopsum::dedup
