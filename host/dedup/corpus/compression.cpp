#include "dedup/corpus/compression.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <bit>

#include "hopsum/remedies.h"
#include "support/records.h"
#include "support/text.h"

namespace hopsum::dedup {

class Decoder::Codec {
 public:
  Codec() = default;
  Codec(const Codec&) = delete;
  Codec& operator=(const Codec&) = delete;
  virtual ~Codec() = default;

  // Takes from the front of both. Returns whether a stream has just ended.
  virtual bool decode(ByteView& input, MutableBytes& output) = 0;
};

namespace {

constexpr size_t kBufferSize = size_t{128} << 10, kMagicSize = 4;
constexpr int kGzipWindowBits = MAX_WBITS + 16;  // zlib's way to ask for gzip's framing

class GzipCodec : public Decoder::Codec {
 public:
  GzipCodec() {
    if (inflateInit2(&stream_, kGzipWindowBits) != Z_OK) throw std::bad_alloc();
  }
  ~GzipCodec() override { inflateEnd(&stream_); }

  bool decode(ByteView& input, MutableBytes& output) override {
    stream_.next_in = input.data();
    stream_.avail_in = input.size();
    stream_.next_out = output.data();
    stream_.avail_out = output.size();
    const int status = inflate(&stream_, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
      throw Error(ErrorKind::kIo, std::string("its gzip stream is damaged: ") +
                                      (stream_.msg != nullptr ? stream_.msg : zError(status)));
    }
    input = input.last(stream_.avail_in);
    output = output.last(stream_.avail_out);
    if (status == Z_STREAM_END) inflateReset(&stream_);
    return status == Z_STREAM_END;
  }

 private:
  z_stream stream_{};
};

class ZstdCodec : public Decoder::Codec {
 public:
  explicit ZstdCodec(uint64_t max_window) : window_log_(std::clamp<int>(std::bit_width(max_window) - 1, 23, 31)) {
    if (!context_) throw std::bad_alloc();
    ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, window_log_);
  }

  bool decode(ByteView& input, MutableBytes& output) override {
    ZSTD_inBuffer from{input.data(), input.size(), 0};
    ZSTD_outBuffer to{output.data(), output.size(), 0};
    const size_t status = ZSTD_decompressStream(context_.get(), &to, &from);
    if (ZSTD_getErrorCode(status) == ZSTD_error_frameParameter_windowTooLarge) {
      throw Error(ErrorKind::kLimit,
                  "its zstd window is over the " + human_size(uint64_t{1} << window_log_) + " that the memory allows",
                  remedy::kMemory);
    }
    if (ZSTD_isError(status) != 0)
      throw Error(ErrorKind::kIo, std::string("its zstd stream is damaged: ") + ZSTD_getErrorName(status));
    input = input.subspan(from.pos);
    output = output.subspan(to.pos);
    return status == 0;
  }

 private:
  int window_log_;
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
};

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
    if (deflateInit2(&stream_, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kGzipWindowBits, 8, Z_DEFAULT_STRATEGY) != Z_OK)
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
  Bytes output_ = Bytes(kBufferSize);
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

Compression compression_of(std::string_view start) {
  if (start.starts_with("\x1F\x8B")) return Compression::kGzip;
  // The second is a skippable frame, which pzstd writes first.
  const bool is_zstd =
      start.starts_with("\x28\xB5\x2F\xFD") ||
      (start.size() >= kMagicSize && (start[0] & 0xF0) == 0x50 && start.substr(1, 3) == "\x2A\x4D\x18");
  return is_zstd ? Compression::kZstd : Compression::kNone;
}

Compression compression_for_name(std::string_view path) {
  if (path.ends_with(".gz")) return Compression::kGzip;
  return path.ends_with(".zst") || path.ends_with(".zstd") ? Compression::kZstd : Compression::kNone;
}

Decoder::Decoder(std::shared_ptr<Source> file, uint64_t memory, Engine& engine)
    : file_(std::move(file)), engine_(engine), input_(kMagicSize) {
  const size_t count = read_file(input_);
  compression_ = compression_of(chars_of(input_).substr(0, count));
  if (compression_ == Compression::kGzip) codec_ = std::make_unique<GzipCodec>();
  if (compression_ == Compression::kZstd) codec_ = std::make_unique<ZstdCodec>(memory / 2);
  if (codec_) input_.resize(kBufferSize);
  unused_ = ByteView(input_).first(count);
}

Decoder::~Decoder() = default;

size_t Decoder::read_file(MutableBytes into) {
  if (has_file_ended_) return 0;
  const size_t count = file_->read_next(into, nullptr);
  engine_.count_done(count);
  has_file_ended_ = count < into.size();
  if (has_file_ended_) file_->check_unchanged();
  return count;
}

size_t Decoder::read(MutableBytes into) {
  engine_.check_not_cancelled();
  if (!codec_) {
    const size_t count = std::min(unused_.size(), into.size());
    std::ranges::copy(std::exchange(unused_, unused_.subspan(count)).first(count), into.begin());
    return count + read_file(into.subspan(count));
  }
  MutableBytes room = into;
  while (!room.empty()) {
    if (unused_.empty()) unused_ = ByteView(input_).first(read_file(input_));
    if (unused_.empty() && !is_inside_stream_) break;
    const size_t before = unused_.size() + room.size();
    is_inside_stream_ = !codec_->decode(unused_, room);
    if (is_inside_stream_ && unused_.size() + room.size() == before) {
      throw Error(ErrorKind::kIo, std::string("its ") + (compression_ == Compression::kGzip ? "gzip" : "zstd") +
                                      " stream is cut short");
    }
  }
  return into.size() - room.size();
}

std::unique_ptr<Encoder> Encoder::make(Compression compression, int descriptor) {
  if (compression == Compression::kGzip) return std::make_unique<GzipEncoder>(descriptor);
  if (compression == Compression::kZstd) return std::make_unique<ZstdEncoder>(descriptor);
  return std::make_unique<PlainEncoder>(descriptor);
}

}  // namespace hopsum::dedup
