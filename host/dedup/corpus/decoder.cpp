#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <bit>

#include "dedup/corpus/codec.h"
#include "dedup/corpus/compression.h"
#include "hopsum/remedies.h"
#include "support/records.h"
#include "support/text.h"

namespace hopsum::dedup {
namespace {

constexpr size_t kBufferSize = size_t{128} << 10, kMagicSize = 4;
constexpr std::string_view kGzipMagic = "\x1F\x8B", kOldGzipMagic = "\x1F\x9E", kZipMagic = "PK\3\4",
                           kLzwMagic = "\x1F\x9D";

class InflatingCodec : public Codec {
 public:
  ~InflatingCodec() override { inflateEnd(&stream_); }

 protected:
  explicit InflatingCodec(int window_bits) {
    if (inflateInit2(&stream_, window_bits) != Z_OK) throw std::bad_alloc();
  }

  // Returns whether a stream has just ended.
  bool inflate_some(ByteView& input, MutableBytes& output) {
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

// Tapes and preallocated files pad a stream with zeros. Any other bytes after it may be a damaged stream.
class GzipCodec : public InflatingCodec {
 public:
  GzipCodec() : InflatingCodec(MAX_WBITS + kGzipFraming) {}

  bool decode(ByteView& input, MutableBytes& output) override {
    if (is_between_streams_) {
      input = input.subspan(std::min(input.size(), chars_of(input).find_first_not_of('\0')));
      if (input.empty()) return true;
      if (input[0] != kGzipMagic[0])
        throw Error(ErrorKind::kIo, "its gzip stream is followed by bytes that are not gzip");
    }
    return is_between_streams_ = inflate_some(input, output);
  }

 private:
  bool is_between_streams_ = false;
};

// A zip archive of one file, in the layout of PKWARE's APPNOTE. The directory that follows the file has its checksum.
class ZipCodec : public InflatingCodec {
 public:
  ZipCodec() : InflatingCodec(-MAX_WBITS) {}

  bool decode(ByteView& input, MutableBytes& output) override {
    if (!gather(header_, kHeaderSize, input) ||
        !gather(header_, kHeaderSize + field<uint16_t>(header_, 26) + field<uint16_t>(header_, 28), input))
      return false;
    if (!has_data_ended_) return read_data(input, output);
    gather(trailer_, kMaxTrailerSize, input);
    input = {};
    const size_t next = chars_of(trailer_).find("PK\3\4"), entry = chars_of(trailer_).find("PK\1\2");
    if (next < entry) refuse("it is zip, with more than one file");
    if (entry == std::string_view::npos || entry + 20 > trailer_.size()) return false;
    if (field<uint32_t>(trailer_, entry + 16) != checksum_) throw Error(ErrorKind::kIo, "its zip stream is damaged");
    return true;
  }

 private:
  static constexpr size_t kHeaderSize = 30, kMaxTrailerSize = 64;
  static constexpr uint16_t kStored = 0, kDeflated = 8;

  template <class Number>
  static Number field(ByteView bytes, size_t offset) {
    return Unpacker{bytes.subspan(offset)}.number<Number>();
  }

  // Returns whether `into` now has `size` bytes.
  static bool gather(Bytes& into, size_t size, ByteView& input) {
    const size_t count = std::min(size - std::min(size, into.size()), input.size());
    into.insert(into.end(), input.begin(), input.begin() + count);
    input = input.subspan(count);
    return into.size() >= size;
  }

  bool read_data(ByteView& input, MutableBytes& output) {
    const auto method = field<uint16_t>(header_, 8);
    if ((method != kStored && method != kDeflated) || (header_[6] & 1) != 0)
      refuse("it is zip, and is encrypted or not compressed with deflate");
    const MutableBytes before = output;
    if (method == kDeflated) {
      has_data_ended_ = inflate_some(input, output);
    } else {
      const size_t left = field<uint32_t>(header_, 18) - size_, count = std::min({left, input.size(), output.size()});
      std::copy_n(input.begin(), count, output.begin());
      input = input.subspan(count);
      output = output.subspan(count);
      size_ += count;
      has_data_ended_ = count == left;
    }
    checksum_ = crc32_z(checksum_, before.data(), before.size() - output.size());
    return has_data_ended_ && decode(input, output);
  }

  Bytes header_, trailer_;
  uint64_t size_ = 0;  // that has been read of a stored file
  uint32_t checksum_ = 0;
  bool has_data_ended_ = false;
};

class ZstdCodec : public Codec {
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

}  // namespace

Compression compression_of(std::string_view start) {
  for (const std::string_view magic : {kGzipMagic, kOldGzipMagic, kZipMagic, kLzwMagic}) {
    if (start.starts_with(magic)) return Compression::kGzip;
  }
  // The second is a skippable frame, which pzstd writes first.
  const bool is_zstd =
      start.starts_with("\x28\xB5\x2F\xFD") ||
      (start.size() >= kMagicSize && (start[0] & 0xF0) == 0x50 && start.substr(1, 3) == "\x2A\x4D\x18");
  return is_zstd ? Compression::kZstd : Compression::kNone;
}

Decoder::Decoder(std::shared_ptr<Source> file, uint64_t memory, Engine& engine)
    : file_(std::move(file)), engine_(engine), input_(kMagicSize) {
  const size_t count = read_file(input_);
  const std::string_view start = chars_of(input_).substr(0, count);
  compression_ = compression_of(start);
  if (start.starts_with(kOldGzipMagic)) input_[1] = kGzipMagic[1];
  if (start.starts_with(kGzipMagic)) codec_ = std::make_unique<GzipCodec>();
  if (start.starts_with(kZipMagic)) codec_ = std::make_unique<ZipCodec>();
  if (start.starts_with(kLzwMagic)) codec_ = make_lzw_codec();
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

}  // namespace hopsum::dedup
