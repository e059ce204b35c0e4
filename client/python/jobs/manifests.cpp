// The jobs of hopsum/manifest.h.
#include "hopsum/manifest.h"
#include "hopsum/scrub.h"
#include "job.h"

namespace hopsum::python {
namespace {

class ManifestSender : public Sender<ManifestListener> {
 public:
  using Sender::Sender;

  void on_digest(const FileDigest& digest) override {
    channel_.send([bytes = digest.output.first(digest.length)] { return to_python(bytes); }, digest.length);
  }

  void on_finding(const Finding& finding) override {
    if (finding.status == Status::kUnchanged || finding.status == Status::kTrusted) return;  // the totals count them
    channel_.send([finding] {
      std::optional<Error> error = finding.error;
      if (error && finding.status != Status::kMalformed) error = error->about(finding.name);
      return nb::make_tuple("finding", name_of(finding.status), name_to_python(finding.name),
                            name_to_python(finding.old_name), error ? to_python(*error) : nb::none());
    });
  }

  void on_copy(const std::string& original, const std::string& copy) override {
    on_note(copy + " is taken for a copy of " + original, {});
  }
};

// For the calls that give more than a digest's bytes.
class NamedDigestSender : public ManifestSender {
 public:
  using ManifestSender::ManifestSender;

  void on_digest(const FileDigest& digest) override {
    channel_.send([name = digest.name, result = digest.output.result(digest.length)] {
      return nb::make_tuple("digest", name_to_python(name), to_python(result.digest), result.size,
                            to_python(result.usage));
    });
  }
};

nb::dict fields_of(const Totals& totals) {
  nb::dict fields;
  fields["ok"] = totals.ok;
  fields["files"] = totals.files;
  fields["bytes"] = totals.bytes;
  fields["weakly_proved"] = totals.weakly_proved;
  fields["judged_by_store"] = totals.judged_by_store;
  fields["downloaded"] = totals.downloaded;
  nb::list functions;
  for (const Algorithm& algorithm : totals.functions)
    functions.append(nb::str(algorithm.name.data(), algorithm.name.size()));
  fields["functions"] = functions;
  for (const Status status : {Status::kUnchanged, Status::kTrusted}) fields[name_of(status)] = totals.count(status);
  return fields;
}

nb::dict fields_of(const ScrubTotals& totals) {
  nb::dict fields = fields_of(static_cast<const Totals&>(totals));
  fields["complete"] = totals.is_complete;
  fields["listed"] = totals.listed;
  fields["checked"] = totals.checked;
  fields["failed"] = totals.failed;
  fields["never_checked"] = totals.never_checked;
  if (totals.oldest_age)
    fields["oldest_check"] = nb::module_::import_("datetime").attr("timedelta")(0, totals.oldest_age->count());
  fields["summary"] = name_to_python(totals.summary());
  return fields;
}

template <class Listener = ManifestSender, class Request, class Result>
Job start(Result (*job)(Session&, const Request&, ManifestListener&), Request request, const Options& options) {
  return Job(options, [job, request = std::move(request)](Session& session, Channel& channel) {
    Listener sender(channel);
    const Result totals = job(session, request, sender);
    channel.send([totals, usage = session.uses_daemons() ? Usage() : session.status().usage] {
      nb::dict fields = fields_of(totals);
      fields["usage"] = to_python(usage);
      return nb::make_tuple("totals", fields);
    });
  });
}

ImageView image_view(const Options& options) {
  if (options.has("allow_backing") && options.text("image") != "qcow2") refuse("allow_backing needs image='qcow2'");
  const std::optional<std::string> format = options.text("image");
  return {format ? std::optional(image_format_named(*format)) : std::nullopt, options.paths("allow_backing")};
}

LineFormat line_format(const Options& options) {
  return {options.flag("tag") ? LineFormat::Form::kTagged : LineFormat::Form::kPlain, options.flag("binary"),
          options.flag("zero_terminated")};
}

Job start_hashing(nb::handle paths, const Options& options) {
  return start(hash_files,
               HashRequest{.paths = paths_of(paths),
                           .function = options.function(),
                           .caching = options.caching(),
                           .view = image_view(options)},
               options);
}

Job start_hashing_url(nb::handle url, const Options& options) {
  return start<NamedDigestSender>(hash_files, HashRequest{.paths = {path_of(url)}, .function = options.function()},
                                  options);
}

Job start_hashing_checkpoint(nb::handle url, const Options& options) {
  return start<NamedDigestSender>(
      hash_tensors, TensorRequest{.checkpoints = {path_of(url)}, .function = options.function()}, options);
}

Job start_writing(nb::handle folders, nb::handle manifest, const Options& options) {
  return start(hash_files,
               HashRequest{.paths = paths_of(folders),
                           .recursive = true,
                           .manifest = options.output(path_of(manifest)),
                           .format = line_format(options),
                           .selection = options.selection(),
                           .function = options.function(),
                           .caching = options.caching()},
               options);
}

Job start_updating(nb::handle folders, nb::handle manifest, const Options& options) {
  return start(update_manifest,
               UpdateRequest{.paths = paths_of(folders),
                             .manifest = options.output(path_of(manifest)),
                             .format = line_format(options),
                             .selection = options.selection(),
                             .function = options.function(),
                             .caching = options.caching(),
                             .drops_absent = options.flag("drop_absent"),
                             .accepted = options.paths("accept")},
               options);
}

Job start_checking(nb::handle manifests, const Options& options) {
  CheckRequest request{.manifests = paths_of(manifests),
                       .ignores_missing = options.flag("ignore_missing"),
                       .zero_terminated = options.flag("zero_terminated"),
                       .function = options.function(),
                       .caching = options.caching(),
                       .view = image_view(options),
                       .converted_format = line_format(options),
                       .may_read_standard_input = false};
  if (const std::optional<std::string> path = options.path("convert_to")) request.converted = options.output(*path);
  return start(check_manifests, std::move(request), options);
}

Job start_scrubbing(nb::handle manifest, const Options& options) {
  ScrubRequest request{.manifest = path_of(manifest),
                       .state = options.path("state"),
                       .share_percent = options.number("share"),
                       .zero_terminated = options.flag("zero_terminated"),
                       .function = options.function()};
  if (const std::optional<double> seconds = options.number("time")) request.time.emplace(*seconds);
  return start(scrub_manifest, std::move(request), options);
}

Job start_auditing(nb::handle manifest, nb::handle folder, const Options& options) {
  return start(audit_folder,
               AuditRequest{.manifest = path_of(manifest),
                            .folder = path_of(folder),
                            .zero_terminated = options.flag("zero_terminated"),
                            .selection = options.selection(),
                            .function = options.function(),
                            .caching = options.caching()},
               options);
}

Job start_comparing(nb::handle earlier, nb::handle later, const Options& options) {
  return start(compare_copies,
               CompareRequest{.earlier = path_of(earlier),
                              .later = path_of(later),
                              .zero_terminated = options.flag("zero_terminated"),
                              .selection = options.selection(),
                              .function = options.function(),
                              .caching = options.caching(),
                              .downloads = options.flag("download")},
               options);
}

}  // namespace

void bind_manifest_jobs(nb::module_& module) {
  module.def("hash_files", start_hashing);
  module.def("hash_url", start_hashing_url);
  module.def("hash_checkpoint", start_hashing_checkpoint);
  module.def("write_manifest", start_writing);
  module.def("update_manifest", start_updating);
  module.def("check", start_checking);
  module.def("scrub", start_scrubbing);
  module.def("audit", start_auditing);
  module.def("compare", start_comparing);
}

}  // namespace hopsum::python
