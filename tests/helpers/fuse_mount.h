#pragma once

#include <fcntl.h>
#include <linux/fuse.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <mutex>
#include <thread>

#include "helpers/support.h"
#include "input/descriptor.h"

namespace hopsum::test {

// A real FUSE mount, in which every name is the same file. It notes each read that the kernel asks for. Only the
// calling thread, and the threads that it starts later, see it.
class FuseMount {
 public:
  using Read = std::pair<uint64_t, uint64_t>;  // from and to

  // A file that misstates its size bypasses the page cache, or the kernel would cut its reads short.
  FuseMount(Bytes content, uint64_t stated_size) : content_(std::move(content)), stated_size_(stated_size) {
    const std::string options = "rootmode=40000,user_id=0,group_id=0,fd=" + std::to_string(device_.get());
    if (device_ && unshare(CLONE_NEWNS) == 0 && mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
        mount("test", folder_.path().c_str(), "fuse", MS_RDONLY, options.c_str()) == 0)
      server_ = std::jthread([this] { serve(); });
  }
  FuseMount(const FuseMount&) = delete;
  FuseMount& operator=(const FuseMount&) = delete;
  ~FuseMount() {
    if (is_mounted()) umount2(folder_.path().c_str(), MNT_FORCE | MNT_DETACH);
  }

  bool is_mounted() const { return server_.joinable(); }
  std::string file() const { return folder_.path("file"); }

  // The reads since the last call that returned any bytes. One that starts where the last ended is joined to it.
  std::vector<Read> take_reads() {
    const std::lock_guard lock(mutex_);
    return std::exchange(reads_, {});
  }

 private:
  void serve() {
    Bytes request(kMiB);
    while (read(device_.get(), request.data(), request.size()) > 0) {
      const auto* header = reinterpret_cast<const fuse_in_header*>(request.data());
      const auto reply = [&](const void* data, size_t size, int error = 0) {
        fuse_out_header out{static_cast<uint32_t>(sizeof(fuse_out_header) + size), -error, header->unique};
        const iovec parts[] = {{&out, sizeof out}, {const_cast<void*>(data), size}};
        std::ignore = writev(device_.get(), parts, 2);
      };
      const auto reply_with = [&](const auto& answer) { reply(&answer, sizeof answer); };
      fuse_attr attributes{};
      attributes.size = stated_size_;
      attributes.mode = (header->opcode == FUSE_GETATTR && header->nodeid == FUSE_ROOT_ID ? S_IFDIR : S_IFREG) | 0555;
      switch (header->opcode) {
        case FUSE_INIT: {
          fuse_init_out init{};
          init.major = FUSE_KERNEL_VERSION;
          init.minor = 31;
          init.max_readahead = 128 * kKiB;
          reply_with(init);
          break;
        }
        case FUSE_LOOKUP:
          reply_with(fuse_entry_out{FUSE_ROOT_ID + 1, 0, 600, 600, 0, 0, attributes});
          break;
        case FUSE_GETATTR:
          reply_with(fuse_attr_out{600, 0, 0, attributes});
          break;
        case FUSE_OPEN: {
          fuse_open_out opened{};
          opened.open_flags = stated_size_ == content_.size() ? FOPEN_KEEP_CACHE : FOPEN_DIRECT_IO;
          reply_with(opened);
          break;
        }
        case FUSE_STATFS:
          reply_with(fuse_statfs_out{});
          break;
        case FUSE_READ: {
          const ByteView bytes = note_read(*reinterpret_cast<const fuse_read_in*>(header + 1));
          reply(bytes.data(), bytes.size());
          break;
        }
        default:
          reply(nullptr, 0, ENOSYS);
      }
    }
  }

  ByteView note_read(const fuse_read_in& asked) {
    if (asked.offset >= content_.size()) return {};
    const uint64_t end = std::min<uint64_t>(asked.offset + asked.size, content_.size());
    const std::lock_guard lock(mutex_);
    if (reads_.empty() || reads_.back().second != asked.offset) reads_.emplace_back(asked.offset, end);
    reads_.back().second = end;
    return ByteView(content_).subspan(asked.offset, end - asked.offset);
  }

  const Bytes content_;
  const uint64_t stated_size_;
  const Scratch folder_;
  const Descriptor device_{open("/dev/fuse", O_RDWR | O_CLOEXEC)};
  std::mutex mutex_;  // guards the one below
  std::vector<Read> reads_;
  std::jthread server_;
};

}  // namespace hopsum::test
