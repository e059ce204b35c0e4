#include <fmt/format.h>

#include "cli/commands.h"
#include "common/json.h"
#include "core/kernel.h"
#include "core/self_test.h"
#include "storage/daemons.h"

namespace hopsum::cli {
namespace {

void print_devices(const Options& options, Console& console, const std::string& server, const EngineStatus& list) {
  if (options.json) {
    Json object{{"devices", Json::array()}};
    for (const DeviceStatus& device : list.devices) {
      object["devices"].push_back(
          {{"name", device.name}, {"description", device.description}, {"fault", device.fault}});
    }
    if (!list.why_no_gpu.empty()) object["why_no_gpu"] = list.why_no_gpu;
    if (!server.empty()) object["server"] = server;
    print_json(console, object);
    return;
  }
  const auto line = [&](const std::string& text) {
    console.print(printable((server.empty() ? "" : server + " ") + text) + "\n");
  };
  for (const DeviceStatus& device : list.devices) {
    line(fmt::format("{}: {}{}", device.name, device.description,
                     device.fault.empty() ? "" : "; not used: " + device.fault));
  }
  if (!list.why_no_gpu.empty()) line("gpu: none: " + list.why_no_gpu);
}

// A GPU takes its known-answer tests as it starts.
EngineStatus start_devices(const Options& options) {
  Engine engine(options.engine);
  engine.start_gpus();
  engine.wait_for_gpus();
  return engine.status();
}

}  // namespace

void list_devices(const Options& options, Console& console) {
  if (options.client.servers.empty()) {
    print_devices(options, console, "", start_devices(options));
    return;
  }
  for (const auto& [server, list] : options.open_session(console).daemons()->devices())
    print_devices(options, console, server, list);
}

void run_self_test(const Options& options, Console& console) {
  const auto report = [&](const std::string& backend, const char* status, const std::string& why) {
    if (options.json) {
      print_json(console, {{"backend", backend}, {"status", status}, {"reason", why}});
    } else {
      console.print(fmt::format("{}: {}{}\n", backend, status, why.empty() ? "" : ": " + why));
    }
  };
  const auto judge = [&](const std::string& backend, const std::string& fault) {
    if (!fault.empty()) console.fail();
    report(backend, fault.empty() ? "OK" : "FAILED", fault);
  };
  for (const CpuKernel* kernel : cpu_kernels()) {
    std::string fault;
    try {
      self_test(*kernel);
    } catch (const Error& error) {
      fault = error.what();
    }
    judge(std::string("cpu ") + kernel->name, fault);
  }
  const EngineStatus list = start_devices(options);
  for (const DeviceStatus& gpu : std::span(list.devices).subspan(1)) judge(gpu.name + " " + gpu.description, gpu.fault);
  if (!list.why_no_gpu.empty()) report("gpu", "skipped", list.why_no_gpu);
}

}  // namespace hopsum::cli
