#include "urls/s3_checksums.h"

#include <aws/checksums/checksums.h>
#include <aws/checksums/crc.h>
#include <aws/common/encoding.h>

#include <algorithm>
#include <mutex>

#include "input/file.h"
#include "support/ascii.h"
#include "support/text.h"

namespace hopsum::urls {
namespace {

constexpr uint64_t kMaxParts = 10'000;

template <class Word, Word (*Extend)(const uint8_t*, size_t, Word), Word (*Join)(Word, Word, uint64_t)>
constexpr Crc kCrcOf{
    sizeof(Word), [](uint64_t crc, ByteView more) -> uint64_t { return Extend(more.data(), more.size(), Word(crc)); },
    [](uint64_t first, uint64_t second, uint64_t size) -> uint64_t { return Join(Word(first), Word(second), size); }};

// The strongest comes first.
constexpr std::pair<std::string_view, ChecksumFunction> kChecksumHeaders[] = {
    {"x-amz-checksum-sha512", {nullptr, kSha512}},
    {"x-amz-checksum-sha256", {nullptr, kSha256}},
    {"x-amz-checksum-sha1", {nullptr, kSha1}},
    {"x-amz-checksum-md5", {nullptr, kMd5}},
    {"x-amz-checksum-crc64nvme", {&kCrcOf<uint64_t, aws_checksums_crc64nvme_ex, aws_checksums_crc64nvme_combine>}},
    {"x-amz-checksum-crc32c", {&kCrcOf<uint32_t, aws_checksums_crc32c_ex, aws_checksums_crc32c_combine>}},
    {"x-amz-checksum-crc32", {&kCrcOf<uint32_t, aws_checksums_crc32_ex, aws_checksums_crc32_combine>}},
};

// A value by parts ends in a dash and their number.
struct ValueAndParts {
  explicit ValueAndParts(std::string_view text) : value(text.substr(0, text.find('-'))) {
    if (value.size() == text.size()) return;
    parts = parse_unsigned(text.substr(value.size() + 1)).value_or(0);
    if (parts == 0 || parts > kMaxParts) value = {};
  }

  std::string_view value;  // empty if the text is malformed
  uint64_t parts = 0;
};

Bytes decode_base64(std::string_view text) {
  Bytes bytes(text.size());
  const aws_byte_cursor encoded = aws_byte_cursor_from_array(text.data(), text.size());
  aws_byte_buf decoded = aws_byte_buf_from_empty_array(bytes.data(), bytes.size());
  bytes.resize(!text.empty() && aws_base64_decode(&encoded, &decoded) == AWS_OP_SUCCESS ? decoded.len : 0);
  return bytes;
}

std::string_view without_quotes(std::string_view tag) {
  return tag.size() >= 2 && tag.starts_with('"') && tag.ends_with('"') ? tag.substr(1, tag.size() - 2) : tag;
}

// An ETag is no MD5 in a directory bucket, nor under any encryption but that with the store's own keys.
bool may_have_md5_tag(const Url& url, const Head& head) {
  const std::string encryption = head.header("x-amz-server-side-encryption");
  return (encryption.empty() || encryption == "AES256") &&
         head.header("x-amz-server-side-encryption-customer-algorithm").empty() && !url.host.ends_with("--x-s3");
}

uint64_t length_in(const Head& head) {
  if (head.status != 200 && head.status != 206) throw error_of(head);
  const std::optional<uint64_t> length = head.length();
  if (!length) throw Error(ErrorKind::kIo, "the store does not give its size");
  return *length;
}

class S3Checksums : public StoredChecksums {
 public:
  explicit S3Checksums(std::shared_ptr<Client> client) : client_(std::move(client)) {
    static std::once_flag has_crcs;
    std::call_once(has_crcs, aws_checksums_library_init, aws_default_allocator());
  }

  StoredObject describe(const std::string& path) override {
    const Url url = Url::parse(path);
    const Head head = client_->head(url, {{"x-amz-checksum-mode", "ENABLED"}});
    StoredObject object{length_in(head), head.header("etag")};
    const ValueAndParts tag(without_quotes(object.version));
    const std::string type = head.header("x-amz-checksum-type");
    for (const auto& [name, function] : kChecksumHeaders) {
      const std::string text = head.header(name);
      const ValueAndParts stored(text);
      StoredChecksum checksum{function, decode_base64(stored.value), stored.parts};
      if (checksum.value.size() != (function.crc != nullptr ? function.crc->length : function.algorithm.default_length))
        continue;
      if (type == "COMPOSITE" && checksum.parts == 0) checksum.parts = tag.parts;
      // It is certain only if all that the store says agrees on whether it is of the whole or of the parts.
      checksum.is_certain = checksum.parts > 0 ? type != "FULL_OBJECT" && checksum.parts == tag.parts
                                               : type == "FULL_OBJECT" || (type.empty() && tag.parts == 0);
      object.checksums.push_back(std::move(checksum));
    }
    // Some gateways give every object an ETag of zeros.
    const Bytes md5 = from_hex(tag.value).value_or(Bytes());
    if (may_have_md5_tag(url, head) && md5.size() == kMd5.default_length && md5 != Bytes(md5.size()))
      object.checksums.push_back({{nullptr, kMd5}, md5, tag.parts});
    return object;
  }

  // GetObjectAttributes would list many parts at once, but only those of an object that has a checksum by parts.
  uint64_t part_size(const std::string& path, const StoredObject& object, uint64_t number) override {
    Url url = Url::parse(path);
    url.query = "partNumber=" + std::to_string(number);
    const Head head = client_->head(url, {{"if-match", object.version}});
    const uint64_t length = length_in(head);
    if (head.header("etag") != object.version) throw file_changed();
    if (head.status != 206 && head.header("x-amz-mp-parts-count").empty())
      throw Error(ErrorKind::kIo, "the store does not give the sizes of its parts");
    return length;
  }

 private:
  const std::shared_ptr<Client> client_;
};

}  // namespace

std::shared_ptr<StoredChecksums> s3_checksums(std::shared_ptr<Client> client) {
  return std::make_shared<S3Checksums>(std::move(client));
}

}  // namespace hopsum::urls
