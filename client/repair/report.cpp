#include "repair/report.h"

#include "common/json.h"
#include "support/url.h"

namespace hopsum::cli {

void RepairReport::on_event(const RepairEvent& event) {
  if (options_.quiet && !event.error) return;
  if (options_.json) {
    Json object = json_named(event.name);
    object["status"] = name_of(event.kind);
    if (event.range) object.update({{"offset", event.range->offset}, {"length", event.range->length}});
    if (!event.source.empty()) put_name(object, "source", event.source);
    if (!event.saved_as.empty()) put_name(object, "saved_as", event.saved_as);
    if (event.error) object["error"] = with_advice(*event.error);
    if (asked_.dry_run) object["dry_run"] = true;
    return print_json(console_, object);
  }
  std::string text = event.error ? (asked_.undoes ? "NOT UNDONE" : "NOT REPAIRED")
                                 : std::string(asked_.dry_run ? "would be " : "") + name_of(event.kind);
  if (event.range)
    text += " at offset " + std::to_string(event.range->offset) + ", length " + std::to_string(event.range->length);
  if (event.error) {
    text += ": " + printable(with_advice(*event.error));
  } else if (!event.range && !asked_.undoes) {
    text += " from " + (event.source.empty() ? "several copies" : console_.shown(event.source));
  }
  console_.print(console_.shown(event.name) + ": " + text + "\n");
}

std::string RepairReport::summary_of(const RepairTotals& totals) const {
  const auto counted = [&](uint64_t count) {
    return std::to_string(count) + (asked_.image ? " range" : " file") + (count == 1 ? "" : "s");
  };
  const bool is_only_tried = asked_.dry_run && totals.left == 0 && totals.written > 0;
  std::string text = is_only_tried ? "DRY RUN" : !totals.ok ? "FAILED" : asked_.undoes ? "UNDONE" : "OK";
  if (asked_.manifest && !asked_.undoes) text += "; " + counted(totals.checked_files) + " checked";
  text += totals.written == 0 ? "; nothing"
                              : "; " + counted(totals.written) + " (" + human_size(totals.written_bytes) + ")";
  text += std::string(asked_.dry_run ? " would be" : "") + (asked_.undoes ? " put back" : " written");
  if (totals.left > 0) text += "; " + counted(totals.left) + " left";
  if (totals.saved_path) text += "; the undo is saved in " + console_.shown(*totals.saved_path);
  return text;
}

void RepairReport::finish(const RepairTotals& totals) {
  if (!totals.ok) console_.fail();
  if (options_.quiet && totals.ok) return;
  const std::string name = asked_.image ? *asked_.image : without_secrets(*asked_.manifest);
  if (!options_.json) return console_.print(console_.shown(name) + ": " + summary_of(totals) + "\n");
  Json object = json_named(name);
  object.update({{"status", totals.ok ? "ok" : "failed"},
                 {"dry_run", asked_.dry_run},
                 {"checked_files", totals.checked_files},
                 {"written", totals.written},
                 {"written_bytes", totals.written_bytes},
                 {"left", totals.left}});
  if (totals.saved_path) put_name(object, "saved_path", *totals.saved_path);
  print_json(console_, object);
}

}  // namespace hopsum::cli
