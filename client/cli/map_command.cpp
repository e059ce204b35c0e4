#include "cli/commands.h"
#include "cli/destination.h"
#include "cli/report.h"
#include "common/progress.h"
#include "dataset/map_write.h"

namespace hopsum::cli {

namespace {

std::unique_ptr<Image> open_image(const Options& options, Session& session) {
  return with_error_prefix(options.inputs[0], [&] {
    return session.storage().open_image(options.inputs[0], Naming::kGiven, options.caching());
  });
}

}  // namespace

void write_map(const Options& options, Console& console) {
  const std::string& name = options.inputs[0];
  const std::shared_ptr<const HashFunction> function = options.function();
  Session& session = Session::open(options, console);
  const std::unique_ptr<Image> image = open_image(options, session);
  // A map confirms guesses at the content, so it is no more open than its input.
  const mode_t mode = options.on_server ? 0600 : mode_no_more_open_than(name, *options.write_map);
  OutputFile map(*options.write_map, may_replace(options, *options.write_map), mode, kMapPart);
  for (const std::string& input : named_inputs(options)) map.check_is_not(input);

  map.work().keep();
  const Progress progress(console, session.runtime().progress,
                          [&](const std::atomic<bool>& /*stop*/) { return image->size.value_or(0); });
  const auto on_resume = [&](uint64_t offset, const std::string& why_over) {
    session.runtime().progress += offset;
    note_resumed(console, name, offset, why_over);
  };
  const HashOutput digest = with_error_prefix(name, [&] {
    return function->apply_key(hash_with_map(*image, *function->unkeyed(), map.work(), {options.resume, on_resume}));
  });
  map.commit(false);
  print_digest(options, console, *function, name, digest);
}

void check_map(const Options& options, Console& console) {
  const std::string& name = options.inputs[0];
  const ByteRange part = options.byte_range();
  const LeafMap map(*options.check_map);
  if (options.algorithm && *find_algorithm(*options.algorithm) != map.algorithm()) {
    throw Error(ErrorKind::kIo, *options.check_map + ": the map is for " + std::string(map.algorithm().name));
  }
  Options mapped = options;
  mapped.algorithm = map.algorithm().name;
  const std::optional<Expectation> expectation = options.expect ? std::optional(Expectation::of(mapped)) : std::nullopt;
  const Parameters parameters = *(expectation ? expectation->function : mapped.function())->unkeyed();

  Session& session = Session::open(options, console);
  const std::unique_ptr<Image> image = open_image(options, session);
  if (!image->size)
    throw Error(ErrorKind::kIo, name + ": a pipe cannot be checked in place; write its map, and --compare the two");
  const Progress progress(console, session.runtime().progress,
                          [&](const std::atomic<bool>& /*stop*/) { return std::min(*image->size, part.length); });
  std::optional<bool> proven;
  if (expectation) {
    const std::optional<HashOutput> implied = map.implied_digest(*image, parameters);
    proven = implied && expectation->is_met_by(expectation->function->apply_key(*implied));
  }
  const Damage damage = with_error_prefix(name, [&] { return map.check(*image, parameters.customization, part); });
  print_damage(options, console, name, damage, proven);
}

void compare_maps(const Options& options, Console& console) {
  const LeafMap earlier(options.inputs[0]), later(options.inputs[1]);
  print_damage(options, console, options.inputs[1], earlier.compare(later), std::nullopt);
}

}  // namespace hopsum::cli
