// What hopsum.deduplicate needs for a shard of JSON Lines: the job, and its sets of digests.
#include <fcntl.h>

#include "dedup/digest_set.h"
#include "hopsum/dedup.h"
#include "job.h"

namespace hopsum::python {
namespace {

std::vector<std::string> fields_of(nb::handle names) {
  std::vector<std::string> fields;
  for (const nb::handle name : names)
    fields.push_back(string_of(nb::bytes(checked(PyUnicode_AsUTF8String(name.ptr())))));
  return fields;
}

dedup::DigestKind kind_of_records(nb::handle fields) {
  return {dedup::DigestKind::Unit::kRecords, {}, fields_of(fields)};
}

Job start_finding_records(nb::handle shard, nb::handle fields, uint64_t memory, const Options& options) {
  const std::optional<std::string> bad_rows = options.text("bad_rows");
  const RepeatsRequest request{.paths = {path_of(shard)},
                               .against = options.paths("against"),
                               .records = true,
                               .fields = fields_of(fields),
                               .allows_absent_fields = true,  // another shard may have them
                               .bad_rows = bad_rows == "keep"   ? BadRows::kKeep
                                           : bad_rows == "drop" ? BadRows::kDrop
                                                                : BadRows::kFail,
                               .output_folder = options.path("output_folder"),
                               .saved_digests = options.path("saved_digests"),
                               .memory = memory};
  return Job(options, [request](Session& session, Channel& channel) {
    Sender<DedupListener> sender(channel);
    channel.send([totals = find_repeats(session, request, sender)] {
      nb::list absent;
      for (const std::string& field : totals.absent_fields) absent.append(nb::str(field.data(), field.size()));
      nb::dict counts;
      counts["rows"] = totals.lines;
      counts["repeats"] = totals.repeats;
      counts["keyless"] = totals.keyless;
      counts["bad_rows"] = totals.bad_rows;
      counts["absent_fields"] = absent;
      return nb::make_tuple("totals", counts);
    });
  });
}

void read_record_digests(nb::handle path, nb::handle fields, nb::handle take) {
  Bytes batch;
  dedup::read_digest_set(path_of(path), kind_of_records(fields), [&](ByteView digest) {
    batch.insert(batch.end(), digest.begin(), digest.end());
    if (batch.size() >= size_t{1} << 20) call(take, to_python(std::exchange(batch, {})));
  });
  call(take, to_python(batch));
}

void write_record_digests(nb::handle path, nb::handle fields, nb::handle batches) {
  const dedup::DigestKind kind = kind_of_records(fields);
  const std::string name = path_of(path);
  const Descriptor file(check_system(open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600), name.c_str()));
  dedup::DigestSetWriter writer(name, file.get(), kind);
  while (const nb::object batch = next_of(batches)) {
    for (Unpacker rest{view_of(nb::cast<nb::bytes>(batch))}; !rest.bytes.empty();)
      writer.add(rest.raw(kind.parameters.length));
  }
  writer.finish();
}

}  // namespace

void bind_record_jobs(nb::module_& module) {
  module.def("find_repeated_records", start_finding_records);
  module.def("read_record_digests", read_record_digests);
  module.def("write_record_digests", write_record_digests);
}

}  // namespace hopsum::python
