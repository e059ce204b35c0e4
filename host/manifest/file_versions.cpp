#include "manifest/file_versions.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdio>

#include "support/output_file.h"

namespace hopsum {
namespace {

constexpr uint32_t kFunctionRecord = 1, kEntriesRecord = 2;
constexpr size_t kEntriesRecordSize = size_t{128} << 10;

}  // namespace

bool read_file_versions(const std::string& manifest, ByteView fingerprint,
                        const std::function<void(const VersionedName&)>& take) {
  const std::string path = lasting_work_path(manifest, kVersionsWork);
  const Descriptor file = FileSystem::of_this_process().try_open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  if (!file) return false;
  return with_error_prefix(path, [&] {
    RecordReader records(file.get());
    if (!records.starts_with(kVersionsMagic) || !records.next() || records.kind() != kFunctionRecord ||
        !std::ranges::equal(records.payload().value_or(ByteView()), fingerprint))
      return false;
    while (records.next() && records.kind() == kEntriesRecord) {
      for (Unpacker fields{records.payload().value_or(ByteView())}; !fields.bytes.empty();)
        take({chars_of(fields.sized()), fields.version(), fields.sized()});
    }
    return true;
  });
}

FileVersionsWriter::FileVersionsWriter(const std::string& manifest, ByteView fingerprint)
    : manifest_(manifest), work_(manifest + ".versions", kTextPart), records_(work_.descriptor(), 0, kVersionsMagic) {
  with_error_prefix(work_.path(), [&] { records_.append(kFunctionRecord, fingerprint); });
}

void FileVersionsWriter::add(const VersionedName& entry) {
  if (entry.name.size() + entry.digest.size() > RecordReader::kMaxPayloadSize / 2) return;  // it will be read again
  entries_.sized(bytes_of(entry.name)).version(entry.version).sized(entry.digest);
  if (entries_.bytes.size() >= kEntriesRecordSize) end_record();
}

void FileVersionsWriter::end_record() {
  with_error_prefix(work_.path(), [&] { records_.append(kEntriesRecord, entries_.bytes); });
  entries_.bytes.clear();
}

void FileVersionsWriter::commit() {
  end_record();
  const std::string path = lasting_work_path(manifest_, kVersionsWork);
  with_error_prefix(path, [&] {
    records_.flush();
    take_permissions_of(manifest_, work_.descriptor(), 0666);  // whoever may update the manifest needs this too
    check_system(fdatasync(work_.descriptor()));
    check_system(rename(work_.path().c_str(), path.c_str()));
  });
  work_.keep();
}

}  // namespace hopsum
