#include "repair/options.h"

#include "support/ascii.h"
#include "support/command_line.h"
#include "support/text.h"

namespace hopsum::cli {
namespace {

constexpr const char* kRepairIntroduction =
    R"(Mends a damaged disk image, or a folder's damaged files, from other copies.

  hopsum-repair disk.img --map disk.map --from https://example.org/disk.img
  hopsum-repair --manifest archive.k12 --from /mnt/backup/archive
  hopsum-repair disk.img --undo             put back what the last repair overwrote)";

}  // namespace

std::optional<int> read_options(int argc, char** argv, RepairOptions& options) {
  CLI::App app(kRepairIntroduction, "hopsum-repair");
  app.footer("Exit status: 0 the target now matches, or the repair is undone; 1 it does not; 2 wrong usage.");
  RepairRequest& asked = options.asked;
  const char* group = "Sources";
  const auto option = [&](const char* name, auto& value, const char* type, const char* help) {
    return app.add_option(name, value, help)->type_name(type)->allow_extra_args(false)->group(group);
  };
  const auto flag = [&](const char* name, auto& value, const char* help) {
    return app.add_flag(name, value, help)->group(group);
  };
  auto* image = app.add_option("IMAGE", asked.image, "The raw file or device to repair")->type_name("");
  option("--from", asked.sources, "SOURCE", "A copy of the image or folder, as a path or a URL; may be repeated");

  group = "With a map";
  option("--map", asked.map, "FILE", "The leaf map of what IMAGE should be")->needs(image);
  option("--expect", options.expect, "HEX", "First prove the map by this digest")->needs(image);
  option("--allow-backing", asked.allowed_backing, "PATH",
         "A qcow2 source may name this backing file, or those in this folder; may be repeated")
      ->needs(image);

  group = "With a manifest";
  auto* manifest = option("--manifest", asked.manifest, "FILE", "Repair the files that this lists")->excludes(image);
  option("--into", asked.into, "DIR", "Where its names start, instead of the working folder")->needs(manifest);
  flag("--restore-missing", asked.restores_missing, "Also copy the files that are missing")->needs(manifest);
  flag("--assume-mounted", asked.assumes_mounted, "Write even where a drive seems not to be mounted")->needs(manifest);
  flag("-z,--zero", asked.zero_terminated, "Its lines end in zero bytes")->needs(manifest);

  group = "What is written";
  flag("--sync", asked.syncs, "Also overwrite differences that are not damage, such as edits");
  flag("-n,--dry-run", asked.dry_run, "Only say what would be written");
  auto* undo = flag("--undo", asked.undoes, "Put back what the last repair overwrote, unless that has changed since");
  option("--save-dir", asked.save_folder, "DIR", "Keep the file of saved bytes here");
  app.add_flag_callback(
         "--no-save", [&] { asked.saves = false; }, "Save nothing, so that there is no undoing")
      ->excludes(undo)
      ->group(group);

  group = "Output";
  flag("--json", options.json, "Print one JSON object a line");
  flag("-q,--quiet", options.quiet, "Print only what is not right");
  flag("--progress,!--no-progress", options.progress, "Report progress though standard error is no terminal; or never");

  group = "Function";
  options.add_function_options(app);
  option("-l,--length", asked.function.length, "BYTES", "The length of the digests")->transform(size_in_bytes(1));
  option("--key-file", options.key_file, "FILE", "The key of keyed digests");

  app.add_flag_callback(
         "--direct", [&] { asked.caching = Caching::kDirect; }, "Fail if the target cannot be read past the page cache")
      ->group("How files are read");
  options.add_storage_options(app);

  app.callback([&] {
    if (!asked.image && !asked.manifest) throw CLI::RequiredError("IMAGE or --manifest");
    if (asked.image && !asked.map && !asked.undoes) throw CLI::RequiredError("--map");
    if (asked.sources.empty() && !asked.undoes) throw CLI::RequiredError("--from");
    if (options.algorithms.size() > 1) throw CLI::ValidationError("--algorithm", "a repair takes one function");
  });
  return parse_command_line(app, argc, argv);
}

RepairRequest RepairOptions::request() const {
  RepairRequest request = asked;
  request.function = function();
  request.function.length = asked.function.length;
  if (key_file) request.function.key = read_key(*key_file);
  if (expect) request.expected = from_hex(trim(*expect)).value_or(Bytes());
  if (expect && request.expected->empty()) throw RequestError("--expect takes an even number of hex digits");
  return request;
}

}  // namespace hopsum::cli
