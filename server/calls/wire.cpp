#include "calls/wire.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include "support/url.h"

namespace hopsum::server {
namespace {

using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;

constexpr uint32_t length_delimited_tag(int field) { return field << 3 | 2; }

// Stops at anything malformed, which the real parser then refuses.
uint64_t count_fields(CodedInputStream& input, std::span<const int> path) {
  uint64_t count = 0;
  while (const uint32_t tag = input.ReadTag()) {
    if (tag != length_delimited_tag(path[0]) || path.size() == 1) {
      count += tag == length_delimited_tag(path[0]) ? 1 : 0;
      if (!WireFormatLite::SkipField(&input, tag)) break;
      continue;
    }
    const CodedInputStream::Limit outer = input.ReadLengthAndPushLimit();
    count += count_fields(input, path.subspan(1));
    input.PopLimit(outer);
  }
  return count;
}

}  // namespace

std::optional<LastField> split_last_field(const Range& message, int number, int most_before) {
  for (uint64_t offset = 0; most_before >= 0; --most_before) {
    // A tag, and a length or a number.
    std::array<uint8_t, 15> start{};
    const int size = static_cast<int>(std::min<uint64_t>(message.size - offset, start.size()));
    message.part(offset, size).read(start.data());
    CodedInputStream input(start.data(), size);
    const uint32_t tag = input.ReadTag();
    const bool has_bytes = WireFormatLite::GetTagWireType(tag) == WireFormatLite::WIRETYPE_LENGTH_DELIMITED;
    const bool is_number = WireFormatLite::GetTagWireType(tag) == WireFormatLite::WIRETYPE_VARINT;
    uint64_t varint = 0;
    if (tag == 0 || !(has_bytes || is_number) || !input.ReadVarint64(&varint)) break;
    const uint64_t value = offset + input.CurrentPosition(), length = has_bytes ? varint : 0;
    if (length > message.size - value) break;
    if (tag == length_delimited_tag(number) && value + length == message.size)
      return LastField{message.part(0, offset), message.part(value, length)};
    offset = value + length;
  }
  return std::nullopt;
}

std::optional<Range> lone_field(const Range& message, int number) {
  const std::optional<LastField> field = split_last_field(message, number, 0);
  return field ? std::optional(field->value) : std::nullopt;
}

void parse(const Range& request, google::protobuf::MessageLite& message, const std::optional<RepeatedLimit>& repeated) {
  thread_local Buffer scratch;
  const ByteView bytes = scratch.view_of(request);
  if (repeated) {
    CodedInputStream input(bytes.data(), static_cast<int>(bytes.size()));
    check_limit(count_fields(input, repeated->path), repeated->limit, repeated->what);
  }
  if (!message.ParseFromString(chars_of(bytes)))
    refuse("a request is not a valid " + std::string(message.GetTypeName()));
}

void check_limit(uint64_t value, uint64_t limit, const std::string& what) {
  if (value > limit) throw Error(ErrorKind::kLimit, "over the limit of " + std::to_string(limit) + " " + what);
}

uint64_t non_negative(int64_t value, const char* field) {
  if (value < 0) refuse(std::string(field) + " is negative");
  return value;
}

const Algorithm& algorithm_of(int algorithm) {
  if (!v1::Algorithm_IsValid(algorithm)) refuse("there is no algorithm " + std::to_string(algorithm));
  return algorithm == v1::ALGORITHM_UNSPECIFIED ? kKt128 : *find_algorithm(algorithm);
}

Parameters parameters_of(const v1::Function& function) {
  check_limit(function.also_size(), kAlgorithms.size(), "more algorithms");
  std::vector<Algorithm> algorithms{algorithm_of(function.algorithm())};
  for (const int more : function.also()) algorithms.push_back(algorithm_of(more));
  Parameters parameters{several_of(algorithms)};
  if (function.has_output_bytes()) parameters.length = non_negative(function.output_bytes(), "output_bytes");
  check_limit(parameters.length, Limits::kOutputSize, "bytes of output");
  check_limit(function.customization().size(), Limits::kCustomizationSize, "bytes of customization");
  parameters.customization = copy_of(bytes_of(function.customization()));
  if (function.has_domain()) parameters.domain = std::clamp(function.domain(), 0, 0xFF);
  parameters.validate();
  return parameters;
}

Range range_of(std::string bytes, Range owner) {
  const auto kept = std::make_shared<std::pair<std::string, Range>>(std::move(bytes), std::move(owner));
  return range_over(bytes_of(kept->first), kept);
}

void put_usage(const Usage& usage, google::protobuf::RepeatedPtrField<v1::BackendUsage>& into) {
  for (const auto& [backend, bytes] : usage) {
    v1::BackendUsage& entry = *into.Add();
    entry.set_backend(backend);
    entry.set_input_bytes(static_cast<int64_t>(bytes));
  }
}

void put_digest(const HashOutput& digest, const Parameters& parameters, v1::HashResponse& into) {
  into.set_digest(chars_of(digest.first(parameters.length)));
  into.set_total_bytes(static_cast<int64_t>(digest.size));
  put_usage(digest.usage, *into.mutable_usage());
}

v1::Failure failure_of(const Status& status) {
  v1::Failure failure;
  failure.set_code(static_cast<int>(status.code));
  failure.set_message(status.message);
  failure.set_remedy(status.remedy);
  return failure;
}

void check_version(const Version& found, const v1::FileVersion& wanted) {
  if (!found.is_same_on_any_mount(wire::version_of(wanted)))
    throw Error(ErrorKind::kChanged, "the file has changed, or the daemons see different copies of it");
}

ServedFile ServedFile::of(const Opened& opened, const std::string& path) {
  const std::shared_ptr<Source>& file = opened.source;
  if (const std::optional<uint64_t> size = file->size()) return {file, opened.version, {file, 0, *size}, path};
  if (is_url(path)) throw no_ranges();
  file->check_unchanged();
  return {file, opened.version,
          range_owning(with_error_prefix("its stated size is wrong",
                                         [&] { return read_whole(dynamic_cast<File&>(*file), kSliceSize); })),
          path};
}

v1::FileVersion ServedFile::version() const {
  v1::FileVersion version;
  wire::put(opened_version, version);
  version.set_size_bytes(static_cast<int64_t>(whole.size));
  return version;
}

FileRanges::Part FileRanges::resolve(const Context& context, const v1::FileRange& request) {
  if (!last_.file || last_.path != request.path())
    last_ = ServedFile::of(context.storage()->open(as_file_name(request.path())), request.path());
  const v1::FileVersion version = last_.version();
  if (request.has_version()) check_version(wire::version_of(version), request.version());
  const uint64_t offset = non_negative(request.offset_bytes(), "offset_bytes");
  const uint64_t length = non_negative(request.length_bytes(), "length_bytes");
  if (offset + length > last_.whole.size) refuse("the range goes past the end of the file");
  return {last_.whole.part(offset, length), last_.file, version};
}

}  // namespace hopsum::server
