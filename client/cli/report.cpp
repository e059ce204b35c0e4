#include "cli/report.h"

#include <fmt/format.h>

#include "common/json.h"
#include "dataset/manifest.h"
#include "support/ascii.h"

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

Json json_of(const UpdatedDigest& reuse) {
  return {
      {"read_bytes", reuse.read_bytes()}, {"reused_bytes", reuse.reused_bytes}, {"sampled_bytes", reuse.sampled_bytes}};
}

}  // namespace

void print_digest(const Options& options, Console& console, const HashFunction& function, const std::string& name,
                  const HashOutput& digest, const UpdatedDigest* reuse) {
  const uint64_t length = function.parameters().length;
  if (options.raw) {
    print_output(console, digest, length, true);
    return;
  }
  const ShownName shown(options, console, name);
  std::string before, after;
  if (options.json) {
    Json object = named(name);
    object.update({{"algorithm", to_lower(function.tag())}, {"size", digest.size}, {"backends", digest.usage}});
    if (reuse != nullptr) object.update(json_of(*reuse));
    object["digest"] = "";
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

void EmptyWalk::note(const Options& options, const WalkEntry& entry) {
  using Kind = WalkEntry::Kind;
  has_found = has_found || entry.kind == Kind::kFile || entry.kind == Kind::kUnreadable ||
              (entry.kind == Kind::kLink && options.tree);
  has_skipped = has_skipped || entry.kind == Kind::kSpecial || entry.kind == Kind::kLink;
  has_filtered = has_filtered || (entry.kind == Kind::kFiltered && !options.filter.is_empty());
}

std::string EmptyWalk::why() const {
  return std::string("nothing was hashed: ") + (has_filtered  ? "--include and --exclude leave no file in it"
                                                : has_skipped ? "it has no regular file"
                                                              : "it has no files; is its drive mounted?");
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

void print_reuse(const Options& options, Console& console, const std::string& name, const UpdatedDigest& reuse,
                 std::optional<bool> matches) {
  if (matches == false) console.fail();
  if (options.status || (options.quiet && matches.value_or(true))) return;
  const std::string amounts =
      fmt::format("{} read, and {} reused on trust, of which {} was sampled", human_size(reuse.read_bytes()),
                  human_size(reuse.reused_bytes), human_size(reuse.sampled_bytes));
  if (!matches) {
    console.flush();
    if (!options.json) console.note(name + ": " + amounts);
  } else if (options.json) {
    Json object = named(name);
    object["status"] = *matches ? "ok" : "failed";
    object.update(json_of(reuse));
    print_json(console, object);
  } else {
    console.print(fmt::format("{}: {}; {}\n", console.shown(name), *matches ? "OK" : "FAILED", amounts));
  }
}

std::string other_function_hint(size_t digest_size) {
  const char* likely = other_functions_with(digest_size);
  return fmt::format(
      ", so the list may be for another function: {}(see -a{}, --custom and --key-file)",
      likely != nullptr ? fmt::format("most likely {}, or else another of hopsum's ", likely) : "another of hopsum's ",
      digest_size == 32 ? " sha256" : "");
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
    console.note("no digest matches" + (options.tensors ? "" : other_function_hint(digest_size)));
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
  if (damage.has_wrong_size())
    line(fmt::format("the length has changed from {} to {} bytes", damage.expected_size, damage.size));
  for (const ByteRange& range : damage.ranges)
    line(fmt::format("damaged at offset {}, length {}", range.offset, range.length));
  for (const ByteRange& range : damage.unreadable)
    line(fmt::format("unreadable at offset {}, length {}", range.offset, range.length));
  const auto [offset, length] = damage.checked;
  const std::string verdict = ok ? "OK" : "FAILED";
  const uint64_t whole = damage.may_be_longer ? std::max(damage.size, damage.expected_size) : damage.expected_size;
  line(length == whole ? verdict
                       : fmt::format("bytes {} to {} of {} {}; the rest was not checked", offset, offset + length - 1,
                                     whole, verdict));
}

}  // namespace hopsum::cli
