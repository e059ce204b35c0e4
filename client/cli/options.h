#pragma once

#include "common/shared_options.h"
#include "hopsum/manifest.h"

namespace hopsum::cli {

struct Mode;

// hopsum's command line, and the parts of requests that it stands for. The methods throw RequestError.
struct Options : SharedOptions {
  const Mode* mode = nullptr;
  std::vector<std::string> inputs, allowed_backing, accepted;
  std::optional<uint64_t> length;
  std::optional<std::string> domain, key_file, files_from, output, audit, expect;
  std::optional<std::string> image, range, write_map, check_map, base_map, changed;
  std::optional<std::string> scrub_state;
  std::optional<std::chrono::duration<double>> scrub_time;
  std::optional<double> scrub_share;
  bool no_names = false, raw = false, tag = false, zero = false, json = false, binary = false;
  bool recursive = false, direct = false, resume = false, force = false, drop_absent = false;
  bool quiet = false, status = false, ignore_missing = false, download = false;

  // Makes --expect sha256:HEX the same as -a sha256 --expect HEX.
  void take_function_of_expected();

  bool is_koala() const { return algorithms == std::vector{kKoala}; }
  Caching caching() const { return direct ? Caching::kDirect : Caching::kAuto; }
  FunctionChoice keyed_function() const;
  std::optional<Bytes> expected() const;
  ByteRange byte_range() const;
  ImageView view() const;

  // Nothing without a path, or for "-".
  std::optional<Output> output_to(const std::optional<std::string>& path) const;

  // Of the digests. In the modes that also print a report, JSON is the report's form and not theirs.
  LineFormat line_format(bool has_report = false) const;
};

// Where the program should end instead of going on, gives its exit status.
std::optional<int> read_options(int argc, char** argv, Options& options);

}  // namespace hopsum::cli
