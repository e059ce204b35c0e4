#include "repair/file_copy.h"

#include <linux/limits.h>
#include <sys/xattr.h>

#include <algorithm>

#include "repair/io.h"
#include "support/ascii.h"

namespace hopsum::mend {
namespace {

constexpr std::string_view kAccessListName = "system.posix_acl_access";

class CopyWriter : public Consumer {
 public:
  CopyWriter(int descriptor, bool is_sparse) : descriptor_(descriptor), is_sparse_(is_sparse) {}

  void on_bytes(ByteView bytes) override {
    if (!is_sparse_) {
      write_at(descriptor_, hasher.size(), bytes);
    } else {
      split_at_zero_pages(hasher.size(), bytes, [&](uint64_t offset, ByteView run, bool are_zeros) {
        if (!are_zeros) write_at(descriptor_, offset, run);
      });
    }
    hasher.absorb(bytes);
  }

  Hasher hasher;

 private:
  const int descriptor_;
  const bool is_sparse_;
};

std::optional<std::string> attribute_of(int descriptor, const std::string& name) {
  std::string value(XATTR_SIZE_MAX, '\0');
  const ssize_t size = fgetxattr(descriptor, name.c_str(), value.data(), value.size());
  if (size < 0 && (errno == ENODATA || errno == ENOTSUP)) return std::nullopt;
  return value.substr(0, check_system(size, "cannot read its extended attributes"));
}

void copy_attribute(int from, int to, const std::string& name) {
  const std::optional<std::string> value = attribute_of(from, name);
  if (value == attribute_of(to, name)) return;
  const std::string context = "cannot keep its attribute " + name;
  check_write(value ? fsetxattr(to, name.c_str(), value->data(), value->size(), 0) : fremovexattr(to, name.c_str()),
              context.c_str());
}

}  // namespace

Bytes copy_content(Engine& engine, const std::shared_ptr<Source>& source, int descriptor, bool is_sparse) {
  check_write(ftruncate(descriptor, 0));
  const auto writer = std::make_shared<CopyWriter>(descriptor, is_sparse);
  Hasher& hasher = writer->hasher;
  if (const std::optional<uint64_t> size = source->size()) {
    for (const ByteRange data : data_in(*source, {0, *size})) {
      hasher.absorb_zeros(data.offset - hasher.size());
      engine.start(Range{source, data.offset, data.length}, {}, {Product::kBytes, writer}).wait();
    }
    hasher.absorb_zeros(*size - hasher.size());
  } else {
    engine.start(source, {}, {Product::kBytes, writer}).wait();
  }
  check_write(ftruncate(descriptor, static_cast<off_t>(hasher.size())));
  hasher.finish();
  return HashOutput::of(hasher).first(32);
}

// A change of owner clears capabilities and set-ID bits, and the access list may forbid setting other attributes.
void copy_attributes(int from, int to) {
  const struct stat old = status_of(from), fresh = status_of(to);
  if (old.st_uid != fresh.st_uid || old.st_gid != fresh.st_gid)
    check_write(fchown(to, old.st_uid, old.st_gid), "cannot keep its owner");
  std::string names(XATTR_LIST_MAX, '\0');
  const ssize_t size = flistxattr(from, names.data(), names.size());
  names.resize(size < 0 && errno == ENOTSUP ? 0 : check_system(size, "cannot read its extended attributes"));
  for (const std::string_view name : split_words(names, {"\0", 1})) {
    if (name != kAccessListName) copy_attribute(from, to, std::string(name));
  }
  copy_attribute(from, to, std::string(kAccessListName));  // or takes off one that came from the folder
  if (status_of(to).st_mode != old.st_mode) check_write(fchmod(to, old.st_mode & 07777), "cannot keep its mode");
  const timespec times[] = {old.st_atim, old.st_mtim};
  check_write(futimens(to, times), "cannot keep its times");
}

}  // namespace hopsum::mend
