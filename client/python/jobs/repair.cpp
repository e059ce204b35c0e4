// The job of hopsum/repair.h.
#include "hopsum/repair.h"

#include "job.h"

namespace hopsum::python {
namespace {

class RepairSender : public Sender<RepairListener> {
 public:
  using Sender::Sender;

  void on_event(const RepairEvent& event) override {
    channel_.send([event] {
      const nb::object what =
          event.range ? nb::make_tuple(event.range->offset, event.range->length) : name_to_python(event.name);
      return nb::make_tuple("event", name_of(event.kind), what,
                            event.error ? to_python(event.error->about(event.name)) : nb::none());
    });
  }
};

Job start_repairing(const Options& options) {
  RepairRequest request{.image = options.path("image"),
                        .map = options.path("map"),
                        .allowed_backing = options.paths("allow_backing"),
                        .manifest = options.path("manifest"),
                        .into = options.path("into"),
                        .zero_terminated = options.flag("zero_terminated"),
                        .restores_missing = options.flag("restore_missing"),
                        .assumes_mounted = options.flag("assume_mounted"),
                        .sources = options.paths("sources"),
                        .syncs = options.flag("sync"),
                        .saves = !options.has("save") || options.flag("save"),
                        .save_folder = options.path("save_dir"),
                        .undoes = options.flag("undo"),
                        .dry_run = options.flag("dry_run"),
                        .function = options.function(),
                        .caching = options.caching()};
  if (options.has("expect")) request.expected = copy_of(view_of(nb::borrow<nb::bytes>(options.get("expect"))));
  return Job(options, [request = std::move(request)](Session& session, Channel& channel) {
    RepairSender sender(channel);
    channel.send([totals = repair(session, request, sender)] {
      return nb::make_tuple("totals", totals.ok, totals.checked_files, totals.written_bytes,
                            totals.saved_path ? name_to_python(*totals.saved_path) : nb::none());
    });
  });
}

}  // namespace

void bind_repair_job(nb::module_& module) { module.def("repair", start_repairing); }

}  // namespace hopsum::python
