#include "dedup/digest_set.h"

#include <absl/strings/str_join.h>
#include <fcntl.h>

#include "hopsum/hasher.h"
#include "input/file.h"

namespace hopsum::dedup {
namespace {

constexpr std::string_view kDigestSetMagic = "\x89HOPSET\n";
constexpr uint32_t kVersion = 1, kHeader = 1, kDigests = 2, kEnd = 3;
constexpr size_t kRecordSize = size_t{1} << 20;

Error damaged() { return {ErrorKind::kIo, "the set of digests is damaged or cut short"}; }

// It tells customizations apart without holding one, which may be large or secret.
Bytes fingerprint_of(const Parameters& parameters) { return hash({}, parameters); }

std::string described(DigestKind::Unit unit, const std::vector<std::string>& fields) {
  if (unit != DigestKind::Unit::kRecords) return unit == DigestKind::Unit::kFiles ? "files" : "lines";
  return fields.empty() ? "whole records" : "records by " + absl::StrJoin(fields, " and ");
}

ByteView next_payload(RecordReader& records) {
  const std::optional<ByteView> payload = records.next() ? records.payload() : std::nullopt;
  return payload ? *payload : throw damaged();
}

void check_header(RecordReader& records, const DigestKind& kind) {
  if (!records.starts_with(kDigestSetMagic)) throw damaged();
  Unpacker header{next_payload(records)};
  if (records.kind() != kHeader) throw damaged();
  if (const auto version = header.number<uint32_t>(); version != kVersion)
    refuse("it is a set of digests of version " + std::to_string(version) + ", which needs a newer hopsum");
  const auto unit = static_cast<DigestKind::Unit>(header.number<uint8_t>());
  const Algorithm* algorithm = find_algorithm(header.number<uint8_t>());
  const ByteView fingerprint = header.sized();
  std::vector<std::string> fields;
  while (!header.bytes.empty()) fields.emplace_back(chars_of(header.sized()));
  if (unit != kind.unit || fields != kind.fields)
    refuse("its digests are of " + described(unit, fields) + ", and not of " + described(kind.unit, kind.fields));
  if (algorithm == nullptr) throw damaged();
  if (*algorithm != kind.parameters.algorithm)
    refuse("its digests are " + std::string(algorithm->name) + ", and not " +
           std::string(kind.parameters.algorithm.name));
  if (copy_of(fingerprint) != fingerprint_of(kind.parameters)) refuse("its digests have another customization");
}

}  // namespace

DigestSetWriter::DigestSetWriter(std::string name, int descriptor, const DigestKind& kind)
    : name_(std::move(name)),
      records_(with_error_prefix(name_, [&] { return RecordWriter(descriptor, 0, kDigestSetMagic); })) {
  Packer header;
  header.number(kVersion).number(kind.unit).number(kind.parameters.algorithm.id).sized(fingerprint_of(kind.parameters));
  for (const std::string& field : kind.fields) header.sized(bytes_of(field));
  with_error_prefix(name_, [&] { records_.append(kHeader, header.bytes); });
}

void DigestSetWriter::add(ByteView digest) {
  if (pending_.size() >= kRecordSize) write_pending();
  pending_.insert(pending_.end(), digest.begin(), digest.end());
  ++count_;
}

void DigestSetWriter::write_pending() {
  with_error_prefix(name_, [&] { records_.append(kDigests, pending_); });
  pending_.clear();
}

void DigestSetWriter::finish() {
  write_pending();
  with_error_prefix(name_, [&] {
    records_.append(kEnd, Packer().number(count_).bytes);
    records_.flush();
  });
}

bool starts_as_digest_set(std::string_view start) {
  if (!start.empty() && kDigestSetMagic.starts_with(start)) return true;
  // The zeros of its header tell it from text that has the same word.
  const std::string_view head = start.substr(0, 3 * kDigestSetMagic.size());
  if (head.find('\0') == std::string_view::npos) return head.starts_with(kDigestSetMagic);
  size_t same = 0;
  for (size_t at = 0; at < std::min(head.size(), kDigestSetMagic.size()); ++at)
    same += head[at] == kDigestSetMagic[at] ? 1 : 0;
  return same >= 6 || head.find("HOPSET") < 4;
}

bool is_digest_set(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
  const Descriptor file = FileSystem::of_this_process().try_open(path, O_RDONLY | O_NONBLOCK);
  std::array<char, 32> start{};
  const ssize_t count = file ? read(file.get(), start.data(), start.size()) : 0;
  return count > 0 && starts_as_digest_set({start.data(), static_cast<size_t>(count)});
}

std::vector<std::string> take_digest_sets(std::vector<std::string>& paths, const DigestKind& kind) {
  std::vector<std::string> sets;
  std::erase_if(paths, [&](const std::string& path) {
    if (!is_digest_set(path)) return false;
    with_error_prefix(path, [&] {
      const std::shared_ptr<File> file = File::open(path);
      RecordReader records(file->descriptor());
      check_header(records, kind);
    });
    sets.push_back(path);
    return true;
  });
  return sets;
}

void read_digest_set(const std::string& path, const DigestKind& kind, const std::function<void(ByteView)>& take) {
  const std::shared_ptr<File> file = with_error_prefix(path, [&] { return File::open(path); });
  RecordReader records(file->descriptor());
  with_error_prefix(path, [&] { check_header(records, kind); });
  const size_t size = kind.parameters.length;
  uint64_t count = 0;
  const auto next_digests = [&]() -> std::optional<ByteView> {
    const ByteView payload = next_payload(records);
    if (records.kind() == kDigests && payload.size() % size == 0) return payload;
    if (records.kind() != kEnd || Unpacker{payload}.number<uint64_t>() != count || records.end() != records.file_size())
      throw damaged();
    return std::nullopt;
  };
  while (const std::optional<ByteView> digests = with_error_prefix(path, next_digests)) {
    for (size_t offset = 0; offset < digests->size(); offset += size, ++count) take(digests->subspan(offset, size));
  }
}

}  // namespace hopsum::dedup
