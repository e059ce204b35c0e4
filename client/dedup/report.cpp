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
    if (options.quiet) continue;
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
  if (options.quiet && options.json)
    print_json(console, {{"duplicates", copies}, {"groups", sets.size()}, {"bytes", waste}});
  // Folders can lie inside others that are listed, and then count twice.
  print_total(options, console,
              fmt::format("{} in {}; {}{} ({} bytes) could be freed{}", counted(copies, "duplicate"),
                          counted(sets.size(), "group"), options.folders || !checked ? "up to " : "", human_size(waste),
                          waste, caveat));
}

void PlaceSpeller::append(const dedup::RepeatedLines::Place& place, std::string& into) {
  std::string& name = names_[place.path];
  if (name.empty()) {
    Json object;
    put_name(object, "path", *place.path);
    name = object.dump(-1, ' ', only_ascii_, Json::error_handler_t::replace);
    name = name.substr(1, name.size() - 2);
  }
  into += name;
  if (place.line > 0) into.append(",\"line\":").append(fmt::format_int(place.line).c_str());
}

uint64_t shown_places(const DedupOptions& options) { return options.quiet ? 0 : options.json ? UINT64_MAX : 10; }

void print_lines(const DedupOptions& options, Console& console, dedup::RepeatedLines& repeated) {
  const dedup::RepeatedLines::Totals& totals = repeated.totals();
  if (totals.keyless > 0) console.note(counted(totals.keyless, "record") + " in no group, for a null or missing field");
  if (totals.bad_rows > 0)
    console.note(counted(totals.bad_rows, "row") + (options.bad_rows == "drop" ? " dropped" : " kept") +
                 ", for not being JSON");

  PlaceSpeller speller(console.prints_to_terminal());
  bool is_cut_short = false;
  const auto on_group = [&](const dedup::RepeatedLines::Group& group) {
    is_cut_short = group.count > shown_places(options);
    console.print(options.json ? fmt::format(R"({{"digest":"{}","size":{},"lines":[)", to_hex(group.digest), group.size)
                               : fmt::format("{} wasted: {} times\n", human_size(group.waste), group.count));
  };
  repeated.take_groups(on_group, [&](const dedup::RepeatedLines::Place& place, bool is_last) {
    std::string text = options.json ? "{" : "  " + console.shown(*place.path);
    if (options.json) {
      speller.append(place, text);
      text += is_last ? "}]}\n" : "},";
    } else {
      text += place.line > 0 ? fmt::format(":{}\n", place.line) : "\n";
      if (is_last) text += is_cut_short ? "  and so on\n\n" : "\n";
    }
    console.print(text);
  });

  if (options.quiet && options.json) {
    Json absent = Json::array();
    for (size_t index = 0; index < options.fields.size(); ++index) {
      if ((totals.fields_met >> index & 1) == 0) absent.push_back(options.fields[index]);
    }
    print_json(console, {{"records", totals.lines},
                         {"repeats", totals.repeats},
                         {"known", totals.known},
                         {"bytes", totals.repeat_bytes},
                         {"keyless", totals.keyless},
                         {"bad_rows", totals.bad_rows},
                         {"absent_fields", absent}});
  }
  print_total(options, console,
              fmt::format("{} among {}{}; {} ({} bytes) could be freed", counted(totals.repeats, "repeat"),
                          counted(totals.lines, options.records ? "record" : "line"),
                          options.against.empty() ? "" : fmt::format(", {} of them in the other data", totals.known),
                          human_size(totals.repeat_bytes), totals.repeat_bytes));
}

void print_reclaimed(const DedupOptions& options, Console& console, const dedup::Reclaimed& reclaimed) {
  if (options.json) {
    Json object;
    put_name(object, "path", reclaimed.path);
    put_name(object, "source", reclaimed.source);
    object.update({{"shared_bytes", reclaimed.bytes}, {"dry_run", options.dry_run}});
    print_json(console, object);
  } else {
    console.print(fmt::format("{}: {} {} with {}\n", console.shown(reclaimed.path),
                              options.dry_run ? "would share" : "shares", human_size(reclaimed.bytes),
                              console.shown(reclaimed.source)));
  }
}

void print_reclaimed_total(const DedupOptions& options, Console& console, uint64_t files, uint64_t bytes) {
  print_total(options, console,
              fmt::format("{} ({} bytes) in {} {}", human_size(bytes), bytes, counted(files, "file"),
                          options.dry_run ? "would be shared" : "newly shared"));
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
