#include "image/change_list.h"
#include "image/map_update.h"
#include "image/map_write.h"
#include "storage/function_policy.h"
#include "storage/progress_scope.h"
#include "storage/url_rules.h"

namespace hopsum {
namespace {

std::shared_ptr<Image> open_asked(Session& session, const ImageRequest& asked) {
  const std::string path = session.storage().urls().take(asked.path);
  return with_error_prefix(path,
                           [&] { return open_image(session, path, NameOrigin::kGiven, asked.caching, asked.view); });
}

// A map confirms guesses at the content, so it is no more open than what it is made from.
std::unique_ptr<OutputFile> open_new_map(Session& session, const Output& output, const std::string& path,
                                         const Image& image, const LeafMap* base) {
  // The modes of backing files, and of a daemon's files, are not known here.
  const bool is_mode_known = session.server_storage() == nullptr && image.layers.size() == 1;
  mode_t mode = is_mode_known ? mode_no_more_open_than(path, output.path) : 0600;
  if (base != nullptr) mode &= mode_no_more_open_than(base->path(), output.path);
  auto map = std::make_unique<OutputFile>(output.path, output.overwrite, mode, kMapPart);
  map->check_is_not(path);
  for (const std::string& input : output.never_over) map->check_is_not(input);
  if (base != nullptr) map->work().check_is_not(base->path());
  image.check_is_not(output.path);
  return map;
}

}  // namespace

std::shared_ptr<const HashFunction> function_with_leaves(Session& session, FunctionChoice choice, const LeafMap* map,
                                                         const std::optional<Bytes>& expected) {
  if (map != nullptr && choice.algorithm && choice.algorithm != map->algorithm())
    throw Error(ErrorKind::kIo, map->path() + ": the map is for " + std::string(map->algorithm().name));
  if (map != nullptr) choice.algorithm = map->algorithm();
  if (choice.algorithm && !choice.algorithm->is_tree())
    throw RequestError(std::string(choice.algorithm->tag) +
                       " has no map: only KT128, KT256 and M14 have leaves to map");
  auto function = CheckPolicy(choice, session).function_to_give(expected);
  if (map != nullptr && hash(function->unkeyed()->customization) != map->header().customization_digest)
    throw Error(ErrorKind::kIo, map->path() + ": the map was made with another customization", remedy::kCustomization);
  return function;
}

ImageDigest write_map(Session& session, const WriteMapRequest& request, Listener& listener) {
  const std::string path = session.storage().urls().take(request.image.path);
  const auto function = function_with_leaves(session, request.image.function, nullptr, {});
  const std::shared_ptr<Image> image = open_asked(session, request.image);
  const std::unique_ptr<OutputFile> map = open_new_map(session, request.map, path, *image, nullptr);
  map->work().keep();
  const ProgressScope progress(session, image->size.value_or(0));
  const auto on_resume = [&](uint64_t offset, const std::string& why_over) {
    session.count_done(offset);
    listener.on_note(resume_note(path, offset, why_over), {});
  };
  const HashOutput inner = with_error_prefix(path, [&] {
    return hash_with_map(*image, *function->unkeyed(), map->work(),
                         {request.map.resume, on_resume, watch_writes(*image, path, session.storage())});
  });
  map->commit(false);
  return {function->tag(), function->parameters().length, function->apply_key(inner)};
}

ImageDigest update_map(Session& session, const UpdateMapRequest& request, Listener& listener) {
  const std::string path = session.storage().urls().take(request.image.path);
  if (request.new_map && request.new_map->resume) throw RequestError("an update from a map is not resumed; repeat it");
  if (request.change_list == "-" && path == "-")
    throw RequestError("the change list and the image cannot both be standard input");
  const LeafMap base(request.base_map);
  const auto function = function_with_leaves(session, request.image.function, &base, request.expected);

  const std::shared_ptr<Image> image = open_asked(session, request.image);
  if (!image->size) throw Error(ErrorKind::kIo, path + ": a pipe cannot be read in part, so a base map spares nothing");
  const std::vector<ByteRange> changed =
      request.change_list ? read_change_list(*request.change_list, std::max(*image->size, base.size()))
                          : with_error_prefix(path, [&] { return changes_in_overlay(*image, base, listener); });
  const std::unique_ptr<OutputFile> map =
      request.new_map ? open_new_map(session, *request.new_map, path, *image, &base) : nullptr;
  if (map) map->work().keep(false);
  if (map && request.change_list) map->check_is_not(*request.change_list);

  const ProgressScope progress(session, *image->size);
  const Reuse reuse = with_error_prefix(path, [&] { return plan_reuse(*image, base, changed); });
  if (reuse.emptied_from) {
    listener.on_note(path + ": the map's data from offset " + std::to_string(*reuse.emptied_from) +
                         " on is gone, as when an image shrinks and grows again; that part is read again",
                     {});
  }
  const HashOutput inner = with_error_prefix(path, [&] {
    return update_digest(*image, *function->unkeyed(), base, reuse, map ? &map->work() : nullptr,
                         [&](uint64_t reused) { session.count_done(reused); });
  });
  ImageDigest digest{function->tag(), function->parameters().length, function->apply_key(inner), reuse.reused_bytes,
                     reuse.sampled_bytes};
  if (request.expected) digest.is_expected = matches(digest.output, *request.expected);
  if (map && digest.is_expected == false) {
    listener.on_note(map->path() + ": not written, since the digest is not the expected one", {});
  } else if (map) {
    map->commit(false);
  }
  return digest;
}

Damage check_map(Session& session, const CheckMapRequest& request, Listener& listener) {
  const std::string path = session.storage().urls().take(request.image.path);
  const LeafMap map(request.map);
  const auto function = function_with_leaves(session, request.image.function, &map, request.expected);
  const Parameters& parameters = *function->unkeyed();

  const std::shared_ptr<Image> image = open_asked(session, request.image);
  if (!image->size)
    throw Error(ErrorKind::kIo, path + ": a pipe cannot be checked in place; write its map, and compare the two maps");
  if (map.header().layers[0].format != image->layers[0].format && map.size() != *image->size)
    listener.on_note(map.path() + ": the map was written for another image format", remedy::kImageFormat);
  const ProgressScope progress(session, std::min(*image->size, request.part.length));
  std::optional<bool> is_proven;
  if (request.expected) {
    const std::optional<HashOutput> implied = map.implied_digest(*image, parameters);
    is_proven = implied && matches(function->apply_key(*implied), *request.expected);
  }
  Damage damage = with_error_prefix(path, [&] { return map.check(*image, parameters.customization, request.part); });
  damage.is_proven = is_proven;
  return damage;
}

Damage compare_maps(const std::string& earlier, const std::string& later) {
  return LeafMap(earlier).compare(LeafMap(later));
}

}  // namespace hopsum
