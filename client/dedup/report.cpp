#include "dedup/report.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/json.h"

namespace hopsum::cli {
namespace {

const char* name_of(dedup::Method method) {
  return std::array{"files", "blocks", "chunks"}[static_cast<size_t>(method)];
}

std::string counted(uint64_t count, const char* noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

void print_total(const DedupOptions& options, Console& console, const std::string& total) {
  if (options.json || options.fdupes || options.list) {
    console.flush();
    console.note(total);
  } else {
    console.print(total + "\n");
  }
}

// The format has no escapes, so a name with a newline would be read as the names of other files.
void print_as_fdupes(Console& console, const dedup::DuplicateSet& set) {
  std::vector<std::string> paths;
  for (const std::string& path : set.paths) {
    if (path.find('\n') == std::string::npos) {
      paths.push_back(console.prints_to_terminal() ? printable(path) : path);
    } else {
      console.fail(path + ": left out, since fdupes' format cannot hold a newline; use --json");
    }
  }
  if (paths.size() < 2) return;
  for (const std::string& path : paths) console.print(path + "\n");
  console.print("\n");
}

}  // namespace

void note_skipped(Console& console, const dedup::Scan& scanned) {
  if (scanned.links + scanned.special_files + scanned.repeats == 0) return;
  console.note(fmt::format("skipped {}, {} and {} of files already seen", counted(scanned.links, "symbolic link"),
                           counted(scanned.special_files, "special file"), counted(scanned.repeats, "further name")));
}

void print_sets(const DedupOptions& options, Console& console, const std::vector<dedup::DuplicateSet>& sets) {
  const bool checked = !options.paths.empty();
  const char* caveat = checked ? "" : " (not checked against the files)";
  uint64_t waste = 0, copies = 0;
  for (const dedup::DuplicateSet& set : sets) {
    waste += set.waste();
    copies += set.paths.size() - 1;
    if (options.fdupes) {
      print_as_fdupes(console, set);
    } else if (options.json) {
      Json object{{"digest", to_hex(set.digest)}, {"size", set.size}};
      put_names(object, "paths", set.paths);
      if (!checked) object["hosts"] = set.hosts;
      if (checked) object["freed_bytes"] = set.waste();
      object["checked"] = checked;
      print_json(console, object);
    } else {
      console.print(fmt::format("{} wasted: {} of {}{}\n", human_size(set.waste()),
                                counted(set.paths.size(), options.folders ? "folder" : "file"), human_size(set.size),
                                caveat));
      for (size_t index = 0; index < set.paths.size(); ++index) {
        console.print("  " + console.shown(checked ? set.paths[index] : set.hosts[index] + ":" + set.paths[index]) +
                      "\n");
      }
      console.print("\n");
    }
  }
  // Folders can lie inside others that are listed, and then count twice.
  print_total(options, console,
              fmt::format("{} in {}; {}{} ({} bytes) could be freed{}", counted(copies, "duplicate"),
                          counted(sets.size(), "group"), options.folders || !checked ? "up to " : "", human_size(waste),
                          waste, caveat));
}

void print_lines(const DedupOptions& options, Console& console, const dedup::Scan& scanned,
                 const dedup::RepeatedLines& repeated) {
  constexpr size_t kShownPlaces = 10;
  const Groups& groups = repeated.groups();
  const auto waste_of = [&](size_t group) {
    uint64_t waste = 0;
    for (const uint32_t line : groups[group].subspan(1)) waste += repeated.lines()[line].size + 1;
    return waste;
  };
  std::vector<std::pair<uint64_t, size_t>> order(groups.size());
  for (size_t group = 0; group < groups.size(); ++group) order[group] = {waste_of(group), group};
  std::ranges::stable_sort(order, std::greater{}, &std::pair<uint64_t, size_t>::first);

  if (repeated.keyless() > 0)
    console.note(counted(repeated.keyless(), "record") + " in no group, for a null or missing field");
  uint64_t total = 0;
  for (const auto& [waste, group] : order) {
    total += waste;
    const std::span<const uint32_t> members = groups[group];
    Json object{{"digest", to_hex(repeated.digest(members[0]))},
                {"size", repeated.lines()[members[0]].size},
                {"lines", Json::array()}};
    if (!options.json) console.print(fmt::format("{} wasted: {} times\n", human_size(waste), members.size()));
    for (const uint32_t member :
         members.first(options.json ? members.size() : std::min(members.size(), kShownPlaces))) {
      const dedup::RepeatedLines::Line& line = repeated.lines()[member];
      const std::string& path = scanned.files[line.file].path;
      if (options.json) {
        put_name(object["lines"].emplace_back(), "path", path);
        object["lines"].back()["line"] = line.number;
      } else {
        console.print(fmt::format("  {}:{}\n", console.shown(path), line.number));
      }
    }
    options.json ? print_json(console, object)
                 : console.print(members.size() > kShownPlaces ? "  and so on\n\n" : "\n");
  }
  print_total(
      options, console,
      fmt::format("{} among {}; {} ({} bytes) could be freed", counted(groups.members.size() - groups.size(), "repeat"),
                  counted(repeated.lines().size() + repeated.keyless(), options.records ? "record" : "line"),
                  human_size(total), total));
}

void print_savings(const DedupOptions& options, Console& console, const std::vector<dedup::Savings>& all) {
  constexpr auto kRow = "{:<26}{:>12}{:>12}{:>12}{:>12}{:>12}{:>8}";
  if (!options.json)
    print_total(options, console, fmt::format(kRow, "method", "pieces", "unique", "size", "after", "saved", "share"));
  for (const dedup::Savings& each : all) {
    const uint64_t saved = each.bytes - each.unique_bytes;
    if (options.json && !options.list) {
      print_json(console, {{"method", name_of(each.method)},
                           {"pieces", each.pieces},
                           {"unique_pieces", each.unique_pieces},
                           {"bytes", each.bytes},
                           {"unique_bytes", each.unique_bytes},
                           {"saved_bytes", saved}});
      continue;
    }
    const std::string label = each.method == dedup::Method::kFiles ? "whole files"
                              : each.method == dedup::Method::kBlocks
                                  ? "blocks of " + human_size(options.block_size)
                                  : "chunks of about " + human_size(options.chunk_size);
    print_total(
        options, console,
        fmt::format(kRow, label, each.pieces, each.unique_pieces, human_size(each.bytes), human_size(each.unique_bytes),
                    human_size(saved), fmt::format("{:.1f}%", 100.0 * saved / std::max<uint64_t>(each.bytes, 1))));
  }
}

void print_piece(Console& console, dedup::Method method, const std::string& path, uint64_t offset, uint64_t length,
                 ByteView digest) {
  Json object;
  put_name(object, "path", path);
  object.update({{"method", name_of(method)}, {"offset", offset}, {"length", length}, {"digest", to_hex(digest)}});
  print_json(console, object);
}

void print_counts(const DedupOptions& options, Console& console, const dedup::UpdateCounts& counts) {
  if (options.json) {
    print_json(console, {{"unchanged", counts.unchanged},
                         {"hashed", counts.hashed},
                         {"hashed_bytes", counts.hashed_bytes},
                         {"dropped", counts.dropped},
                         {"kept", counts.kept}});
  } else {
    console.print(fmt::format("{} unchanged, {} hashed ({}), {} dropped\n", counts.unchanged, counts.hashed,
                              human_size(counts.hashed_bytes), counts.dropped));
  }
}

}  // namespace hopsum::cli
