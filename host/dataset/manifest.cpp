#include "dataset/manifest.h"

#include <fmt/format.h>

#include "support/ascii.h"
#include "support/text.h"

namespace hopsum {
namespace {

constexpr size_t kMaxLineSize = size_t{4} << 20;
constexpr uint64_t kMaxLeadingMalformedLines = 100;

[[noreturn]] void malformed(const std::string& why) { throw Error(ErrorKind::kInvalidArgument, why); }

bool is_hopmac(std::string_view tag) { return to_lower(tag).starts_with("hopmac-"); }

}  // namespace

std::optional<ManifestLine> parse_manifest_line(std::string_view line, bool verbatim) {
  // On any line, since lists get joined with cat.
  take_prefix(line, "\xEF\xBB\xBF");
  while (!verbatim && line.ends_with('\r')) line.remove_suffix(1);
  if (!verbatim && line.find('\r') != std::string_view::npos)
    malformed("it has a carriage return inside; lines must end in LF or CRLF");
  if (line.find('\0') != std::string_view::npos)
    malformed("it has a zero byte; a list written with -z is checked with -z");
  line = trim_start(line);
  if (line.empty() || line.starts_with('#')) return std::nullopt;
  const bool escaped = !verbatim && take_prefix(line, "\\");

  const size_t word_end = std::min(line.find_first_of(" \t("), line.size());
  const std::string_view word = line.substr(0, word_end);
  std::string_view name = line.substr(word_end);
  ManifestLine parsed;
  std::optional<Bytes> digest = from_hex(word);
  if (digest && !digest->empty() && trim(name).empty() && name.size() < 3)
    malformed("it is a digest with no name; check one file against it with: hopsum FILE --expect DIGEST");
  if (digest && (take_prefix(name, " ") || take_prefix(name, "\t"))) {
    if (name.size() > 1 && (name[0] == ' ' || name[0] == '*')) name.remove_prefix(1);
  } else {
    // TAG (NAME) = HEX, or OpenSSL's TAG(NAME)= HEX
    take_prefix(name, " ");
    const size_t close = name.rfind(')');
    std::string_view value = close == std::string_view::npos ? "" : trim(name.substr(close + 1));
    if (word.empty() || !name.starts_with('(') || !take_prefix(value, "="))
      malformed("it is neither HEX  NAME nor TAG (NAME) = HEX");
    digest = from_hex(trim_start(value));
    name = name.substr(1, close - 1);
    parsed.tag = word;
  }
  if (!digest || digest->empty()) malformed("its digest is not an even number of hex digits");
  if (name.empty()) malformed("it has no name");
  std::optional<std::string> plain_name = escaped ? unescape_name(name) : std::string(name);
  if (!plain_name) malformed(R"(its name has an escape other than \\, \n and \r)");
  parsed.name = std::move(*plain_name);
  parsed.digest = std::move(*digest);
  return parsed;
}

bool is_sha256(std::string_view name) {
  const std::string lower = to_lower(name);
  return lower == "sha256" || lower == "sha-256" || lower == "sha2-256";
}

const Algorithm* algorithm_of_tag(std::string_view tag) {
  if (is_sha256(tag)) malformed(fmt::format("it is tagged {}, which only -a sha256 -c checks", tag));
  const Algorithm* algorithm = find_algorithm(is_hopmac(tag) ? tag.substr(tag.find('-') + 1) : tag);
  if (algorithm == nullptr) malformed(fmt::format("it is tagged {:.40}, which hopsum does not compute", tag));
  return algorithm;
}

const char* other_functions_with(size_t digest_size) {
  switch (digest_size) {
    case 16:
      return "MD5";
    case 20:
      return "SHA-1";
    case 28:
      return "SHA-224";
    case 32:
      return "SHA-256 or BLAKE3";
    case 48:
      return "SHA-384";
    case 64:
      return "SHA-512 or BLAKE2b";
    default:
      return nullptr;
  }
}

void check_digest_size(size_t size, uint64_t least, bool is_tagged) {
  if (size >= least) return;
  if (const char* other = other_functions_with(size); other != nullptr && !is_tagged && size != 32)
    malformed(
        fmt::format("its digest has {} bytes where {} are expected: it looks like {}, which hopsum does not compute",
                    size, least, other));
  malformed(
      fmt::format("its digest has {0} bytes where {1} are expected; to accept that, give --length {0}", size, least));
}

std::shared_ptr<const HashFunction> CheckPolicy::function_for(const std::string& tag, size_t digest_size) {
  const Parameters& asked = asked_->parameters();
  const Algorithm* algorithm = &asked.algorithm;
  if (!tag.empty()) {
    const Algorithm* tagged = algorithm_of_tag(tag);
    if (is_hopmac(tag) && !asked_->key()) malformed("it is keyed, and needs --key-file");
    if (!algorithm_is_explicit_ && (!asked_->key() || tagged->has_hopmac)) algorithm = tagged;
    if (*tagged != *algorithm && !asked_->key())
      malformed(fmt::format("it is tagged {}, but -a asks for {}", tag, asked.algorithm.name));
  }
  check_digest_size(digest_size, length_is_explicit_ ? asked.length : algorithm->default_length, !tag.empty());
  if (!last_ || last_->parameters().algorithm != *algorithm || last_->parameters().length != digest_size) {
    last_ = std::make_shared<const HashFunction>(Parameters{*algorithm, digest_size, asked.customization, asked.domain},
                                                 asked_->key());
  }
  return last_;
}

void read_manifest(const std::string& path, bool zero_terminated, const std::function<void(ManifestLine)>& on_line,
                   const std::function<void(const std::string&)>& on_malformed) {
  LineReader lines(with_error_prefix(path, [&] { return open_input(path); }), zero_terminated ? '\0' : '\n',
                   kMaxLineSize);
  uint64_t malformed_lines = 0, good_lines = 0;
  while (const std::optional<std::string_view> line = with_error_prefix(path, [&] { return lines.next(); })) {
    if (lines.line_number() == 1) with_error_prefix(path, [&] { without_byte_order_mark(*line); });
    // Or the whole of it would pass for one name.
    if (zero_terminated && !lines.had_delimiter() && line->find('\n') != std::string_view::npos)
      malformed(path + ": its lines end in newlines, and not in the zero bytes that -z asks for");
    try {
      std::optional<ManifestLine> parsed = parse_manifest_line(*line, zero_terminated);
      good_lines += parsed ? 1 : 0;
      if (parsed) on_line(std::move(*parsed));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kInvalidArgument) throw;
      on_malformed(fmt::format("{}: line {}: {}", path, lines.line_number(), error.what()));
      if (++malformed_lines == kMaxLeadingMalformedLines && good_lines == 0)
        malformed(path + ": this is not a list of digests");
    }
  }
}

}  // namespace hopsum
