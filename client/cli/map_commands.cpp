#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/report.h"
#include "common/json.h"
#include "support/url.h"

namespace hopsum::cli {
namespace {

ImageRequest image_request(const Options& options) {
  return {options.inputs[0], options.view(), options.keyed_function(), options.caching()};
}

Json json_of(const std::vector<ByteRange>& ranges) {
  Json list = Json::array();
  for (const ByteRange& range : ranges) list.push_back({{"offset", range.offset}, {"length", range.length}});
  return list;
}

// `word` is what a range that differs is called.
void print_damage(const Options& options, Console& console, const std::string& name, const Damage& damage,
                  const char* word) {
  if (!damage.ok()) console.fail();
  if (options.status || (options.quiet && damage.ok())) return;
  if (options.json) {
    Json object = json_named(name);
    object.update({{"status", damage.ok() ? "ok" : "failed"},
                   {"size", damage.size},
                   {"expected_size", damage.expected_size},
                   {"checked", json_of({damage.checked})[0]},
                   {"damaged", json_of(damage.ranges)},
                   {"unreadable", json_of(damage.unreadable)}});
    object[word] = json_of(damage.ranges);  // scripts read "damaged" from a comparison too
    if (damage.is_proven) object["proven"] = *damage.is_proven;
    return print_json(console, object);
  }
  const auto line = [&, shown = console.shown(name)](const std::string& text) {
    console.print(shown + ": " + text + "\n");
  };
  if (damage.is_proven) {
    line(*damage.is_proven ? "the map is proven"
                           : "the map is UNPROVEN: with this file's first 8 KiB, it does not give the expected digest");
  }
  if (damage.has_wrong_size())
    line(fmt::format("the length has changed from {} to {} bytes", damage.expected_size, damage.size));
  for (const ByteRange& range : damage.ranges)
    line(fmt::format("{} at offset {}, length {}", word, range.offset, range.length));
  for (const ByteRange& range : damage.unreadable)
    line(fmt::format("unreadable at offset {}, length {}", range.offset, range.length));
  const auto [offset, length] = damage.checked;
  const std::string verdict = damage.ok() ? "OK" : "FAILED";
  const uint64_t whole = damage.may_be_longer ? std::max(damage.size, damage.expected_size) : damage.expected_size;
  line(length == whole ? verdict
                       : fmt::format("bytes {} to {} of {} {}; the rest was not checked", offset, offset + length - 1,
                                     whole, verdict));
}

}  // namespace

void run_write_map(const Options& options, Console& console) {
  const WriteMapRequest request{image_request(options), *options.output_to(options.write_map)};
  Report report(options, console);
  const ImageDigest digest = write_map(options.open_session(console), request, report);
  report.on_digest({without_secrets(request.image.path), digest.tag, digest.length, digest.output});
}

void run_update_map(const Options& options, Console& console) {
  const UpdateMapRequest request{image_request(options), *options.base_map, options.changed,
                                 options.output_to(options.write_map), options.expected()};
  const std::string name = without_secrets(request.image.path);
  Report report(options, console);
  const ImageDigest digest = update_map(options.open_session(console), request, report);

  const std::pair<const char*, uint64_t> counts[] = {{"read_bytes", digest.read_bytes()},
                                                     {"reused_bytes", digest.reused_bytes},
                                                     {"sampled_bytes", digest.sampled_bytes}};
  const std::string amounts =
      fmt::format("{} read, and {} reused on trust, of which {} was sampled", human_size(digest.read_bytes()),
                  human_size(digest.reused_bytes), human_size(digest.sampled_bytes));
  if (!digest.is_expected) {
    report.print_digest({name, digest.tag, digest.length, digest.output}, counts);
    if (!options.json && !options.quiet) report.on_note(name + ": " + amounts, {});
    return;
  }
  const bool is_ok = *digest.is_expected;
  if (!is_ok) console.fail();
  if (options.status || (options.quiet && is_ok)) return;
  if (!options.json)
    return console.print(fmt::format("{}: {}; {}\n", console.shown(name), is_ok ? "OK" : "FAILED", amounts));
  Json object = json_named(name);
  object["status"] = is_ok ? "ok" : "failed";
  for (const auto& [key, count] : counts) object[key] = count;
  print_json(console, object);
}

void run_check_map(const Options& options, Console& console) {
  const CheckMapRequest request{image_request(options), *options.check_map, options.byte_range(), options.expected()};
  Report report(options, console);
  print_damage(options, console, without_secrets(request.image.path),
               check_map(options.open_session(console), request, report), "damaged");
}

void run_compare_maps(const Options& options, Console& console) {
  print_damage(options, console, options.inputs[1], compare_maps(options.inputs[0], options.inputs[1]), "different");
}

}  // namespace hopsum::cli
