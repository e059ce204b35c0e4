#include "hopsum/repair.h"
#include "repair/modes.h"
#include "storage/url_rules.h"

namespace hopsum {
namespace {

void check_repair_request(const RepairRequest& request) {
  const auto refuse_if = [](bool is_wrong, const char* why) {
    if (is_wrong) throw RequestError(why);
  };
  refuse_if(request.image.has_value() == request.manifest.has_value(),
            "a repair needs either an image and its map, or a manifest");
  refuse_if(request.image && !request.map && !request.undoes, "an image is repaired by its map, and none was given");
  refuse_if(request.sources.empty() && !request.undoes, "a repair needs a source to take good bytes from");
  refuse_if(request.manifest && (request.map || request.expected || !request.allowed_backing.empty()),
            "a map, an expected digest and backing files are for an image, and not for a manifest");
  refuse_if(
      request.image && (request.into || request.restores_missing || request.assumes_mounted || request.zero_terminated),
      "a folder, missing files, absent drives and zero-terminated lines are for a manifest, and not for an image");
  refuse_if(request.undoes && !request.saves, "an undo needs the saved bytes");
  for (const std::optional<std::string>& path : {request.image, request.into, request.save_folder}) {
    refuse_if(path && path->empty(), "a path is empty");
    refuse_if(path && is_url(*path), "a repair writes only to this machine's files and devices");
  }
  refuse_if(request.image == "-", "standard input cannot be repaired");
}

}  // namespace

RepairTotals repair(Session& session, const RepairRequest& request, RepairListener& listener) {
  if (session.daemons() != nullptr) throw RequestError("a daemon sends no bytes, so a repair cannot use one");
  check_repair_request(request);
  RepairRequest taken = request;
  // A sound copy in memory would hide the very damage that a scrub has found on the disk.
  if (taken.caching == Caching::kAuto) taken.caching = Caching::kDirectIfAble;
  UrlRules& urls = session.storage().urls();
  urls.take_all(taken.sources);
  for (std::optional<std::string>* list : {&taken.map, &taken.manifest}) {
    if (*list) *list = urls.take(**list);
  }
  mend::Job job{session, taken, listener};
  if (request.image) {
    request.undoes ? mend::undo_image(job) : mend::repair_image(job);
  } else {
    request.undoes ? mend::undo_folder(job) : mend::repair_folder(job);
  }
  return job.totals;
}

}  // namespace hopsum
