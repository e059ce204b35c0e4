#include "manifest/reader.h"

#include "hopsum/remedies.h"
#include "storage/storage.h"
#include "support/ascii.h"
#include "support/text.h"
#include "support/url.h"

namespace hopsum {
namespace {

constexpr size_t kMaxLineSize = size_t{4} << 20;
constexpr uint64_t kMaxLeadingMalformedLines = 100;

}  // namespace

// Every digest that cksum and OpenBSD write in base64 ends in padding.
std::optional<Bytes> parse_digest(std::string_view text) {
  return text.empty() ? std::nullopt : text.ends_with('=') ? from_base64(text) : from_hex(text);
}

std::optional<ManifestLine> parse_manifest_line(std::string_view line, bool verbatim) {
  // On any line, since lists get joined with cat.
  take_prefix(line, "\xEF\xBB\xBF");
  while (!verbatim && line.ends_with('\r')) line.remove_suffix(1);
  if (!verbatim && line.find('\r') != std::string_view::npos)
    refuse("it has a carriage return inside; lines must end in LF or CRLF");
  if (line.find('\0') != std::string_view::npos) refuse("it has a zero byte", remedy::kZeroTerminated);
  line = trim_start(line);
  if (line.empty() || line.starts_with('#')) return std::nullopt;
  const bool escaped = !verbatim && take_prefix(line, "\\");

  const size_t word_end = std::min(line.find_first_of(" \t("), line.size());
  const std::string_view word = line.substr(0, word_end);
  std::string_view name = line.substr(word_end);
  ManifestLine parsed;
  std::optional<Bytes> digest = parse_digest(word);
  if (digest && trim(name).empty() && name.size() < 3) refuse("it is a digest with no name", remedy::kExpect);
  if (digest && (take_prefix(name, " ") || take_prefix(name, "\t"))) {
    if (name.size() > 1 && (name[0] == ' ' || name[0] == '*')) name.remove_prefix(1);
  } else {
    // TAG (NAME) = HEX, or OpenSSL's TAG(NAME)= HEX. RHash pads the tag.
    name = trim_start(name);
    const size_t close = name.rfind(')');
    std::string_view value = close == std::string_view::npos ? "" : trim(name.substr(close + 1));
    if (word.empty() || !name.starts_with('(') || !take_prefix(value, "="))
      refuse("it is neither HEX  NAME nor TAG (NAME) = HEX");
    digest = parse_digest(trim_start(value));
    name = name.substr(1, close - 1);
    parsed.tag = word;
  }
  if (!digest) refuse("its digest is not an even number of hex digits");
  if (name.empty()) refuse("it has no name");
  std::optional<std::string> plain_name = escaped ? unescape_name(name) : std::string(name);
  if (!plain_name) refuse(R"(its name has an escape other than \\, \n and \r)");
  parsed.name = std::move(*plain_name);
  parsed.digest = std::move(*digest);
  return parsed;
}

LineReader open_lines(const std::string& path, bool zero_terminated, Storage* storage) {
  const auto open = [&]() -> std::shared_ptr<Source> {
    if (storage == nullptr || !is_url(path)) return open_input(path);
    return storage->open_whole({path}, Caching::kAuto).source;
  };
  return {with_error_prefix(path, open), zero_terminated ? '\0' : '\n', kMaxLineSize};
}

void read_lines(LineReader& lines, const std::string& path, bool zero_terminated,
                const std::function<bool(std::string_view)>& take,
                const std::function<void(const Error&)>& on_malformed) {
  uint64_t malformed_lines = 0, good_lines = 0;
  while (const std::optional<std::string_view> line = with_error_prefix(path, [&] { return lines.next(); })) {
    if (lines.line_number() == 1) with_error_prefix(path, [&] { without_byte_order_mark(*line); });
    // Or the whole of it would pass for one name.
    if (zero_terminated && !lines.had_delimiter() && line->find('\n') != std::string_view::npos)
      refuse(path + ": its lines end in newlines, and not in zero bytes", remedy::kZeroTerminated);
    try {
      good_lines += take(*line) ? 1 : 0;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kInvalidArgument) throw;
      on_malformed(error.about(path + ": line " + std::to_string(lines.line_number())));
      if (++malformed_lines == kMaxLeadingMalformedLines && good_lines == 0)
        refuse(path + ": this is not a list of digests");
    }
  }
}

void read_manifest(const std::string& path, bool zero_terminated, const std::function<void(ManifestLine)>& on_line,
                   const std::function<void(const Error&)>& on_malformed, Storage* storage) {
  LineReader lines = open_lines(path, zero_terminated, storage);
  const auto take = [&](std::string_view line) {
    std::optional<ManifestLine> parsed = parse_manifest_line(line, zero_terminated);
    if (parsed) on_line(std::move(*parsed));
    return parsed.has_value();
  };
  read_lines(lines, path, zero_terminated, take, on_malformed);
}

}  // namespace hopsum
