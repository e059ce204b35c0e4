#include "cli/commands.h"
#include "cli/destination.h"
#include "cli/image_queue.h"
#include "cli/report.h"
#include "common/progress.h"
#include "dataset/change_list.h"
#include "dataset/map_write.h"

namespace hopsum::cli {

namespace {

std::unique_ptr<Image> open_image(const Options& options, Session& session) {
  return with_error_prefix(options.inputs[0], [&] {
    return session.storage().open_image(options.inputs[0], Naming::kGiven, options.caching(), options.view());
  });
}

// A map confirms guesses at the content, so it is no more open than its input.
std::unique_ptr<OutputFile> open_new_map(const Options& options, const Image& image) {
  const std::string& path = *options.write_map;
  // The modes of backing files, and of a daemon's files, are not known here.
  mode_t mode = options.on_server || image.layers.size() > 1 ? 0600 : mode_no_more_open_than(options.inputs[0], path);
  if (options.base_map) mode &= mode_no_more_open_than(*options.base_map, path);
  auto map = std::make_unique<OutputFile>(path, may_replace(options, path), mode, kMapPart);
  for (const std::string& input : named_inputs(options)) map->check_is_not(input);
  if (options.base_map) map->work().check_is_not(*options.base_map);
  check_is_no_layer(path, image);
  return map;
}

// The options with the map's algorithm. Throws if they ask for another.
Options with_algorithm_of(const LeafMap& map, Options options) {
  if (options.algorithm && *find_algorithm(*options.algorithm) != map.algorithm())
    throw Error(ErrorKind::kIo, map.path() + ": the map is for " + std::string(map.algorithm().name));
  options.algorithm = map.algorithm().name;
  return options;
}

}  // namespace

void write_map(const Options& options, Console& console) {
  const std::string& name = options.inputs[0];
  const std::shared_ptr<const HashFunction> function = options.function();
  Session& session = Session::open(options, console);
  const std::unique_ptr<Image> image = open_image(options, session);
  const std::unique_ptr<OutputFile> map = open_new_map(options, *image);
  map->work().keep();
  const Progress progress(console, session.runtime().progress,
                          [&](const std::atomic<bool>& /*stop*/) { return image->size.value_or(0); });
  const auto on_resume = [&](uint64_t offset, const std::string& why_over) {
    session.runtime().progress += offset;
    note_resumed(console, name, offset, why_over);
  };
  const HashOutput digest = with_error_prefix(name, [&] {
    return function->apply_key(hash_with_map(*image, *function->unkeyed(), map->work(), {options.resume, on_resume}));
  });
  map->commit(false);
  print_digest(options, console, *function, name, digest);
}

void update_from_map(const Options& options, Console& console) {
  const std::string& name = options.inputs[0];
  const LeafMap base(*options.base_map);
  const Options mapped = with_algorithm_of(base, options);
  const std::optional<Expectation> expectation = options.expect ? std::optional(Expectation::of(mapped)) : std::nullopt;
  const std::shared_ptr<const HashFunction> function = expectation ? expectation->function : mapped.function();
  base.check_customization(function->unkeyed()->customization);

  Session& session = Session::open(options, console);
  const std::unique_ptr<Image> image = open_image(options, session);
  if (!image->size) throw Error(ErrorKind::kIo, name + ": a pipe cannot be read in part, so --base-map spares nothing");
  const std::vector<ByteRange> changed =
      options.changed ? read_change_list(*options.changed, std::max(*image->size, base.size()))
                      : with_error_prefix(name, [&] { return changes_in_overlay(*image, base); });
  const std::unique_ptr<OutputFile> map = options.write_map ? open_new_map(options, *image) : nullptr;
  if (map) map->work().keep(false);

  UpdatedDigest updated = with_error_prefix(name, [&] {
    const Progress progress(console, session.runtime().progress,
                            [&](const std::atomic<bool>& /*stop*/) { return *image->size; });
    return update_digest(*image, *function->unkeyed(), base, changed, map ? &map->work() : nullptr,
                         [&](uint64_t reused) { session.runtime().progress += reused; });
  });
  updated.digest = function->apply_key(std::move(updated.digest));
  const std::optional<bool> matches =
      expectation ? std::optional(expectation->is_met_by(updated.digest)) : std::nullopt;
  if (map && matches != false) map->commit(false);
  if (!matches) print_digest(options, console, *function, name, updated.digest, &updated);
  print_reuse(options, console, name, updated, matches);
  if (map && matches == false) console.fail(map->path() + ": not written, since the digest is not the expected one");
}

void check_map(const Options& options, Console& console) {
  const std::string& name = options.inputs[0];
  const ByteRange part = options.byte_range();
  const LeafMap map(*options.check_map);
  const Options mapped = with_algorithm_of(map, options);
  const std::optional<Expectation> expectation = options.expect ? std::optional(Expectation::of(mapped)) : std::nullopt;
  const Parameters parameters = *(expectation ? expectation->function : mapped.function())->unkeyed();

  Session& session = Session::open(options, console);
  const std::unique_ptr<Image> image = open_image(options, session);
  if (!image->size)
    throw Error(ErrorKind::kIo, name + ": a pipe cannot be checked in place; write its map, and --compare the two");
  if (map.header().layers[0].format != image->layers[0].format && map.size() != *image->size && !options.status)
    console.note(map.path() + ": the map was written " + (options.image == "qcow2" ? "without" : "with") +
                 " --image qcow2");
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
