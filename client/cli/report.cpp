#include "cli/report.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include "common/json.h"
#include "dataset/manifest.h"

namespace hopsum::cli {
namespace {

void print_output(Console& console, const HashOutput& digest, uint64_t length, bool raw) {
  Bytes piece;
  for (; length > 0; length -= piece.size()) {
    piece.resize(std::min<uint64_t>(length, 64 << 10));
    digest.squeeze(piece);
    raw ? console.print(chars_of(piece)) : console.print(to_hex(piece));
  }
}

// As in coreutils, a line whose name is escaped starts with a backslash.
struct ShownName {
  std::string text;
  const char* lead;

  ShownName(const Options& options, const Console& console, const std::string& name)
      : text(options.zero && !console.prints_to_terminal() ? name : console.shown(name)),
        lead(text == name ? "" : "\\") {}
};

Json named(const std::string& name) {
  Json object;
  put_name(object, "name", name);
  return object;
}

Json json_of(const std::vector<ByteRange>& ranges) {
  Json list = Json::array();
  for (const ByteRange& range : ranges) list.push_back({{"offset", range.offset}, {"length", range.length}});
  return list;
}

}  // namespace

void print_digest(const Options& options, Console& console, const HashFunction& function, const std::string& name,
                  const HashOutput& digest) {
  const uint64_t length = function.parameters().length;
  if (options.raw) {
    print_output(console, digest, length, true);
    return;
  }
  const ShownName shown(options, console, name);
  std::string before, after;
  if (options.json) {
    Json object = named(name);
    object.update({{"algorithm", absl::AsciiStrToLower(function.tag())},
                   {"size", digest.size},
                   {"backends", digest.usage},
                   {"digest", ""}});
    before = json_text(console, object);
    after = before.substr(before.size() - 2);
    before.resize(before.size() - 2);
  } else if (options.tag) {
    before = fmt::format("{}{} ({}) = ", shown.lead, function.tag(), shown.text);
  } else if (!options.no_names) {
    before = shown.lead;
    after = (options.binary ? " *" : "  ") + shown.text;
  }
  console.print(before);
  print_output(console, digest, length, false);
  console.print(after + (options.zero && !options.json ? '\0' : '\n'));
}

void print_failure(const Options& options, Console& console, const std::string& name, const std::string& why) {
  console.fail(name + ": " + why);
  if (!options.json || options.status) return;
  Json object = named(name);
  object["error"] = why;
  print_json(console, object);
}

void note_skipped(Console& console, const std::string& path, const std::string& what) {
  console.flush();
  console.note(path + ": skipped " + what);
}

void note_resumed(Console& console, const std::string& name, uint64_t offset, const std::string& why_over) {
  console.note(name + (why_over.empty() ? ": resuming after " + human_size(offset) : ": starting over: " + why_over));
}

void print_verdict(const Options& options, Console& console, const std::string& name, Verdict verdict,
                   const std::string& why) {
  if (verdict != Verdict::kOk) why.empty() ? console.fail() : console.fail(name + ": " + why);
  if (options.status || (options.quiet && verdict == Verdict::kOk)) return;
  const auto index = static_cast<size_t>(verdict);
  if (options.json) {
    Json object = named(name);
    object["status"] = std::array{"ok", "failed", "unreadable"}[index];
    if (!why.empty()) object["error"] = why;
    print_json(console, object);
    return;
  }
  const std::string shown = console.shown(name);
  console.print(fmt::format("{}{}: {}\n", shown == name ? "" : "\\", shown,
                            std::array{"OK", "FAILED", "FAILED open or read"}[index]));
}

std::string other_function_hint(size_t digest_size) {
  const char* likely = other_functions_with(digest_size);
  return fmt::format(
      ", so the list may be for another function: {}(see -a, --custom and --key-file)",
      likely != nullptr ? fmt::format("most likely {}, or else another of hopsum's ", likely) : "another of hopsum's ");
}

void print_comparison(const Options& options, Console& console, const Comparison& comparison, size_t digest_size) {
  constexpr std::array kKinds{"changed", "missing", "new", "moved"};
  if (!comparison.differences.empty()) console.fail();
  if (options.status) return;
  std::array<uint64_t, kKinds.size()> counts{};
  for (const Difference& difference : comparison.differences) {
    const auto kind = static_cast<size_t>(difference.kind);
    const bool moved = difference.kind == Difference::Kind::kMoved;
    ++counts[kind];
    if (options.json) {
      Json object = named(difference.name);
      object["status"] = kKinds[kind];
      if (moved) put_name(object, "from", difference.old_name);
      print_json(console, object);
    } else {
      console.print(fmt::format("{}: {}{}\n", kKinds[kind], moved ? console.shown(difference.old_name) + " -> " : "",
                                console.shown(difference.name)));
    }
  }
  console.flush();
  if (options.quiet) return;
  console.note(fmt::format("{} unchanged, {} changed, {} missing, {} new, {} moved{}", comparison.unchanged, counts[0],
                           counts[1], counts[2], counts[3],
                           comparison.unreadable > 0 ? fmt::format(", {} unreadable", comparison.unreadable) : ""));
  if (comparison.unchanged == 0 && counts[3] == 0 && counts[0] > 0)
    console.note("no digest matches" + other_function_hint(digest_size));
  if (comparison.unchanged == 0 && counts[3] > 0 && options.audit)
    console.note("no name matches: names are taken as relative to " + *options.audit);
}

void print_damage(const Options& options, Console& console, const std::string& name, const Damage& damage,
                  std::optional<bool> proven) {
  const bool ok = damage.is_intact() && proven.value_or(true);
  if (!ok) console.fail();
  if (options.status || (options.quiet && ok)) return;
  if (options.json) {
    Json object = named(name);
    object.update({{"status", ok ? "ok" : "failed"},
                   {"size", damage.size},
                   {"expected_size", damage.expected_size},
                   {"checked", json_of({damage.checked})[0]},
                   {"damaged", json_of(damage.ranges)},
                   {"unreadable", json_of(damage.unreadable)}});
    if (proven) object["proven"] = *proven;
    print_json(console, object);
    return;
  }
  const auto line = [&, shown = console.shown(name)](const std::string& text) {
    console.print(shown + ": " + text + "\n");
  };
  if (proven)
    line(*proven ? "the map is proven"
                 : "the map is UNPROVEN: with this file's first 8 KiB, it does not give the expected digest");
  if (damage.size != damage.expected_size)
    line(fmt::format("the length has changed from {} to {} bytes", damage.expected_size, damage.size));
  for (const ByteRange& range : damage.ranges)
    line(fmt::format("damaged at offset {}, length {}", range.offset, range.length));
  for (const ByteRange& range : damage.unreadable)
    line(fmt::format("unreadable at offset {}, length {}", range.offset, range.length));
  const auto [offset, length] = damage.checked;
  const std::string verdict = ok ? "OK" : "FAILED";
  line(length == damage.expected_size ? verdict
                                      : fmt::format("bytes {} to {} of {} {}; the rest was not checked", offset,
                                                    offset + length - 1, damage.expected_size, verdict));
}

}  // namespace hopsum::cli
