// hopsum._jobs: the library's jobs. It is apart from hopsum._native, which must need no outside library. Its types are
// in _jobs.pyi.
#include "job.h"

NB_MODULE(_jobs, module) {  // NOLINT(performance-unnecessary-value-param): the macro's own
  using namespace hopsum::python;
  nb::set_leak_warnings(false);  // a daemon thread keeps its objects at exit
  translate_errors();
  Job::stop_all_at_exit();

  nb::class_<Options>(module, "Options").def(nb::init<nb::dict>());
  nb::class_<Job>(module, "Job")
      .def("next_events", &Job::next_events)
      .def("progress", &Job::progress)
      .def("close", &Job::close);
  bind_duplicate_jobs(module);
  bind_manifest_jobs(module);
  bind_record_jobs(module);
  bind_shard_tasks(module);
  bind_repair_job(module);
}

// nanobind 2.12 crashes in freeing a module that it has not yet run, as after Ctrl-C during the import.
[[maybe_unused]] const auto kNeverFreed = nanobind__jobs_module.m_free = nullptr;
