// The job of hopsum.deduplicate. It makes every decision, and asks Python to have the shards read and written.
#include "hopsum/dedup.h"
#include "job.h"
#include "keywords.h"
#include "python_workers.h"

namespace hopsum::python {
namespace {

// The job waits until Python gives one of these an answer.
class Reply {
 public:
  void give(bool answer) { promise_->set_value(answer); }
  void give_up() { promise_->set_exception(std::make_exception_ptr(Error(ErrorKind::kCancelled, "cancelled"))); }

  bool wait(Session& session) {
    std::future<bool> answer = promise_->get_future();
    while (answer.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) session.check_not_cancelled();
    return answer.get();
  }

 private:
  std::shared_ptr<std::promise<bool>> promise_ = std::make_shared<std::promise<bool>>();
};

// Nothing is written after a failure, so there is no use in going on.
class StoppingSender : public Sender<DedupListener> {
 public:
  using Sender::Sender;

  void on_failure(const std::string& name, const Error& error) override { throw error.about(name); }
};

std::optional<uint64_t> word_count(const Options& options, const char* name) {
  if (!options.has(name)) return std::nullopt;
  if (nb::isinstance<nb::bool_>(options.get(name)))
    throw nb::type_error((std::string(name) + " is a number of words, such as 13").c_str());
  return std::max<Py_ssize_t>(integer_of(options.get(name)), 0);
}

std::optional<double> threshold(const Options& options) {
  if (!options.has("near")) return std::nullopt;
  const nb::object near = options.get("near");
  if (nb::isinstance<nb::bool_>(near) || PyNumber_Check(near.ptr()) == 0)
    throw nb::type_error("near is the least similarity, such as 0.8");
  return static_cast<double>(nb::float_(near));
}

RepeatsRequest repeats_request(const Options& options) {
  const std::optional<std::string> bad_rows = options.text("bad_rows");
  RepeatsRequest request{
      .paths = {options.path("source").value()}, .against = options.paths("against"), .records = true};
  request.fields = options.fields("columns");
  request.against_fields = options.fields("against_columns");
  request.bad_rows = bad_rows == "keep" ? BadRows::kKeep : bad_rows == "drop" ? BadRows::kDrop : BadRows::kFail;
  request.near = threshold(options);
  if (options.has("shingle") && !request.near) refuse("shingle needs near=");
  request.shingle = word_count(options, "shingle").value_or(request.shingle);
  request.overlap = word_count(options, "overlap");
  request.keep_highest = options.field("keep_highest");
  request.keep_lowest = options.field("keep_lowest");
  request.output_folder = options.path("destination");
  request.removed = options.path("removed");
  request.saved_digests = options.path("save_digests");
  request.memory = nb::cast<uint64_t>(options.get("memory"));
  request.selection = options.selection();
  request.against_filter.excludes = options.texts("against_exclude");
  return request;
}

Job start_deduplicating(const Options& options) {
  return Job(options, [request = repeats_request(options)](Session& session, Channel& channel) {
    PythonWorkers workers(session, [&](PythonWorkers::Question question) {
      Reply reply;
      channel.send([question = std::move(question), reply] { return nb::make_tuple("question", question(), reply); });
      channel.flush();
      return reply.wait(session);
    });
    StoppingSender sender(channel);
    channel.send([totals = dedup::find_repeats_with(&workers, session, request, sender)] {
      return nb::make_tuple("totals", totals_to_python(totals));
    });
  });
}

}  // namespace

void bind_record_jobs(nb::module_& module) {
  nb::class_<Reply>(module, "Reply").def("give", &Reply::give).def("give_up", &Reply::give_up);
  module.def("deduplicate", start_deduplicating);
}

}  // namespace hopsum::python
