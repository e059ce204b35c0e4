// The job of hopsum/dedup.h that finds equal files.
#include "hopsum/dedup.h"
#include "job.h"

namespace hopsum::python {
namespace {

nb::list names_to_python(const std::vector<std::string>& names) {
  nb::list list;
  for (const std::string& name : names) list.append(name_to_python(name));
  return list;
}

class GroupSender : public Sender<DedupListener> {
 public:
  using Sender::Sender;

  void on_duplicates(const DuplicateGroup& group) override {
    channel_.send([group] {
      return nb::make_tuple("group", to_python(group.digest), group.size, names_to_python(group.paths), group.waste(),
                            names_to_python(group.hosts));
    });
  }
};

Job start_finding(nb::handle paths, const Options& options) {
  DuplicatesRequest request{.paths = paths_of(paths),
                            .against = options.paths("against"),
                            .indexes = options.paths("index"),
                            .saved_digests = options.path("save_digests"),
                            .whole_folders = options.flag("folders"),
                            .with_empty_files = options.flag("empty"),
                            .filter = options.selection().filter,
                            .function = options.function()};
  return Job(options, [request = std::move(request)](Session& session, Channel& channel) {
    GroupSender sender(channel);
    channel.send([totals = find_duplicates(session, request, sender)] {
      return nb::make_tuple("totals", totals.ok, totals.skipped.links, totals.skipped.special_files);
    });
  });
}

}  // namespace

void bind_duplicate_jobs(nb::module_& module) { module.def("find_duplicates", start_finding); }

}  // namespace hopsum::python
