#include "dedup/corpus/spool.h"

#include <fcntl.h>

#include <cstdlib>

#include "hopsum/remedies.h"
#include "support/records.h"

namespace hopsum::dedup {
namespace {

template <class Work>
auto in_temporary_file(const std::string& folder, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    throw Error(ErrorKind::kIo, "a temporary file in " + folder + ": " + error.what(), remedy::kTemporaryFolder);
  }
}

}  // namespace

int Spool::descriptor() {
  if (!file_) {
    std::string path = with_slash(folder_) + "hopsum-XXXXXX";
    file_ = Descriptor(check_system(mkostemp(path.data(), O_CLOEXEC)));
    unlink(path.c_str());
  }
  return file_.get();
}

void Spool::append(ByteView bytes) {
  while (!bytes.empty() && size_ < memory_) {
    if (size_ % kPartSize == 0) parts_.emplace_back().reserve(kPartSize);
    const size_t count = std::min(bytes.size(), kPartSize - parts_.back().size());
    parts_.back().insert(parts_.back().end(), bytes.begin(), bytes.begin() + count);
    bytes = bytes.subspan(count);
    size_ += count;
  }
  if (bytes.empty()) return;
  if (tail_.size() + bytes.size() > kTailSize) flush();
  if (bytes.size() < kTailSize) {
    tail_.insert(tail_.end(), bytes.begin(), bytes.end());
  } else {
    in_temporary_file(folder_, [&] { write_all(descriptor(), bytes); });
  }
  size_ += bytes.size();
}

void Spool::flush() {
  in_temporary_file(folder_, [&] { write_all(descriptor(), tail_); });
  tail_.clear();
}

void Spool::read(uint64_t offset, MutableBytes into) const {
  while (!into.empty()) {
    size_t count = std::min(into.size(), kPartSize - offset % kPartSize);
    if (offset < memory_) {
      std::copy_n(&parts_[offset / kPartSize][offset % kPartSize], count, into.begin());
    } else if (const uint64_t tail_start = size_ - tail_.size(); offset >= tail_start) {
      std::copy_n(&tail_[offset - tail_start], count, into.begin());
    } else {
      count = in_temporary_file(folder_, [&] {
        const ssize_t got = check_system(pread(file_.get(), into.data(), count, static_cast<off_t>(offset - memory_)));
        return got > 0 ? got : throw file_changed();
      });
    }
    offset += count;
    into = into.subspan(count);
  }
}

void Spool::write(uint64_t offset, ByteView bytes) {
  while (!bytes.empty()) {
    size_t count = std::min(bytes.size(), kPartSize - offset % kPartSize);
    if (offset < memory_) {
      std::copy_n(bytes.begin(), count, &parts_[offset / kPartSize][offset % kPartSize]);
    } else {
      if (!tail_.empty()) flush();
      count = in_temporary_file(folder_, [&] {
        return check_system(pwrite(file_.get(), bytes.data(), count, static_cast<off_t>(offset - memory_)));
      });
    }
    offset += count;
    bytes = bytes.subspan(count);
  }
}

std::shared_ptr<File> Spool::open() {
  flush();
  return in_temporary_file(folder_, [&] {
    check_system(lseek(descriptor(), 0, SEEK_SET));
    return std::make_shared<File>(Descriptor(check_system(fcntl(descriptor(), F_DUPFD_CLOEXEC, 3))));
  });
}

}  // namespace hopsum::dedup
