#include "info.h"

#include "conversions.h"

namespace hopsum::server {

v1::GetInfoResponse describe_daemon(const Engine& engine, const Limits& limits, const std::string& descriptor_suffix) {
  v1::GetInfoResponse info;
  info.set_version(HOPSUM_VERSION);
  for (const Algorithm& algorithm : kAlgorithms) {
    if (v1::Algorithm_IsValid(algorithm.id)) info.add_algorithms(static_cast<v1::Algorithm>(algorithm.id));
  }
  const Backend backend = engine.options().backend;
  info.set_backend(backend == Backend::kAuto ? "auto" : backend == Backend::kCpu ? "cpu" : "gpu");
  info.set_threads(static_cast<int>(engine.options().threads));

  const EngineStatus list = engine.status();
  for (const DeviceStatus& status : list.devices) {
    v1::GetInfoResponse::Device& device = *info.add_devices();
    device.set_name(status.name);
    device.set_description(status.description);
    device.set_fault(status.fault);
  }
  info.set_why_no_gpu(list.why_no_gpu);

  v1::GetInfoResponse::Limits& stated = *info.mutable_limits();
  stated.set_memory_bytes(limits.memory);
  stated.set_concurrent_calls(limits.calls());
  stated.set_request_bytes(wire::kMaxRequestSize);
  stated.set_output_bytes(Limits::kOutputSize);
  stated.set_customization_bytes(Limits::kCustomizationSize);
  stated.set_zero_bytes(Limits::kZeros);
  stated.set_turboshake_zero_bytes(Limits::kTurboShakeZeros);
  stated.set_file_range_bytes(Limits::kLeafRangeSize);
  stated.set_batch_items(Limits::kBatchItems);
  stated.set_batch_item_bytes(Limits::kBatchItemSize);
  stated.set_batch_output_bytes(Limits::kBatchOutputSize);
  stated.set_batch_customization_bytes(Limits::kBatchCustomizationSize);
  stated.set_digests_to_group(limits.digests_to_group());
  stated.set_paths(Limits::kPaths);
  stated.set_batch_item_output_bytes(kMaxBatchOutputLength);
  stated.set_descriptors(limits.descriptors());
  info.set_descriptor_socket_suffix(descriptor_suffix);
  info.set_limits_rate(true);
  return info;
}

}  // namespace hopsum::server
