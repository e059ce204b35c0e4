// Converts between protobuf messages and the library's types. The daemon and its client both use this.
#pragma once

#include "dedup/cutter.h"
#include "hopsum/v1/hash.pb.h"
#include "image/image.h"

namespace hopsum::wire {

inline void put(const Version& version, v1::FileVersion& into) {
  into.set_size_bytes(static_cast<int64_t>(version.size()));
  into.set_modified_nanos(version.stamp().modified_ns);
  into.set_changed_nanos(version.stamp().changed_ns);
  into.set_inode(version.stamp().inode);
  into.set_device(version.stamp().device);
}

inline Version version_of(const v1::FileVersion& version) {
  return Version({version.device(), version.inode(), static_cast<uint64_t>(version.size_bytes()),
                  version.modified_nanos(), version.changed_nanos()});
}

inline void put(ByteRange range, v1::ByteRange& into) {
  into.set_offset_bytes(static_cast<int64_t>(range.offset));
  into.set_length_bytes(static_cast<int64_t>(range.length));
}

// Each of these has its values in the order of the wire's, which start at 1.
inline v1::ImageFormat to_wire(ImageFormat format) {
  return static_cast<v1::ImageFormat>(static_cast<int>(format) + 1);
}
inline ImageFormat format_of(v1::ImageFormat format) { return static_cast<ImageFormat>(format - 1); }
inline v1::Links to_wire(Links links) { return static_cast<v1::Links>(static_cast<int>(links) + 1); }
inline Links links_of(v1::Links links) { return static_cast<Links>(links - 1); }
inline v1::Cut to_wire(dedup::Cut cut) { return static_cast<v1::Cut>(static_cast<int>(cut) + 1); }
inline dedup::Cut cut_of(int cut) { return static_cast<dedup::Cut>(cut - 1); }

inline constexpr std::pair<WalkEntry::Kind, v1::Entry::Kind> kEntryKinds[] = {
    {WalkEntry::Kind::kFile, v1::Entry::KIND_FILE},         {WalkEntry::Kind::kFolder, v1::Entry::KIND_FOLDER},
    {WalkEntry::Kind::kLink, v1::Entry::KIND_LINK},         {WalkEntry::Kind::kSpecial, v1::Entry::KIND_SPECIAL},
    {WalkEntry::Kind::kFiltered, v1::Entry::KIND_FILTERED}, {WalkEntry::Kind::kUnreadable, v1::Entry::KIND_UNREADABLE}};

inline constexpr uint64_t kMaxRequestSize = (4 << 20) + (64 << 10);

// The trailing metadata that holds a failed call's v1::Failure.
inline constexpr const char* kFailureKey = "hopsum-failure-bin";

// The metadata that limits how fast a call reads.
inline constexpr const char* kRateKey = "hopsum-rate";

// For the requests that have `direct` and `may_use_cache`.
void put_caching(Caching caching, auto& request) {
  request.set_direct(caching != Caching::kAuto);
  request.set_may_use_cache(caching == Caching::kDirectIfAble);
}
Caching caching_of(const auto& request) {
  return !request.direct() ? Caching::kAuto : request.may_use_cache() ? Caching::kDirectIfAble : Caching::kDirect;
}

// The first byte of a packet that passes a descriptor. GetInfoResponse describes the rest.
inline constexpr char kDescriptorGreeting = 1;

}  // namespace hopsum::wire
