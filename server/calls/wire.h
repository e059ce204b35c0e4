// Between the wire's messages and the engine's types. Whatever breaks a rule or a limit throws.
#pragma once

#include "calls/call.h"
#include "conversions.h"

namespace hopsum::server {

// These find bulk data where it lies in a request, since parsing would copy it. They know the encoding that stock
// clients write. For any other they give nothing, and the request must be parsed.
struct LastField {
  Range before;  // the other fields, still encoded
  Range value;
};

// If the message ends with this field of bytes, and no more than `most_before` others come first.
std::optional<LastField> split_last_field(const Range& message, int number, int most_before);

// If the message is this field once, and nothing else.
std::optional<Range> lone_field(const Range& message, int number);

// Counts the fields at this path of field numbers, since parsing a flood of empty ones would take 30 times their size.
struct RepeatedLimit {
  std::vector<int> path;
  uint64_t limit;
  const char* what;
};

void parse(const Range& request, google::protobuf::MessageLite& message,
           const std::optional<RepeatedLimit>& repeated = {});

void check_limit(uint64_t value, uint64_t limit, const std::string& what);
uint64_t non_negative(int64_t value, const char* field);

const Algorithm& algorithm_of(int algorithm);
Parameters parameters_of(const v1::Function& function);

// `owner` is released with the last range over the bytes.
Range range_of(std::string bytes, Range owner);

void put_usage(const Usage& usage, google::protobuf::RepeatedPtrField<v1::BackendUsage>& into);
void put_digest(const HashOutput& digest, const Parameters& parameters, v1::HashResponse& into);
v1::Failure failure_of(const Status& status);

void check_version(const Version& found, const v1::FileVersion& wanted);

// Storage would take "-" for the daemon's standard input.
inline std::string as_file_name(const std::string& path) { return path == "-" ? "./-" : path; }

// A file under a root, ready for ranges.
struct ServedFile {
  std::shared_ptr<Source> file;
  Version opened_version;
  Range whole;
  std::string path;

  static ServedFile of(const Opened& file, const std::string& path);
  v1::FileVersion version() const;
};

// Opens the files that a call's ranges name, and keeps the last one open.
class FileRanges {
 public:
  struct Part {
    Range range;
    std::shared_ptr<Source> file;
    v1::FileVersion version;
  };

  Part resolve(const Context& context, const v1::FileRange& request);

 private:
  ServedFile last_;
};

}  // namespace hopsum::server
