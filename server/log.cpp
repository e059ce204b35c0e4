#include "log.h"

#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <absl/log/log_sink.h>
#include <absl/log/log_sink_registry.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

namespace hopsum::server {
namespace {

class GrpcSink : public absl::LogSink {
  void Send(const absl::LogEntry& entry) override {
    log_event(entry.log_severity() >= absl::LogSeverity::kError ? Level::kWarning : Level::kDebug, "grpc",
              {{"message", std::string(entry.text_message())}});
  }
};

}  // namespace

void start_log(const std::string& level) {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("hopsumd"));
  spdlog::set_pattern(R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v)", spdlog::pattern_time_type::utc);
  spdlog::set_level(spdlog::level::from_str(level));

  static GrpcSink sink;
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverity::kFatal);
  absl::AddLogSink(&sink);
}

void log_event(Level level, const char* event, std::initializer_list<LogField> fields) {
  const auto spdlog_level = static_cast<spdlog::level::level_enum>(spdlog::level::debug + static_cast<int>(level));
  if (!spdlog::should_log(spdlog_level)) return;
  nlohmann::ordered_json object{{"event", event}};
  for (const LogField& field : fields)
    std::visit([&](const auto& value) { object[field.first] = value; }, field.second);
  // The pattern has opened the object.
  spdlog::log(spdlog_level, "{}", object.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace).substr(1));
}

}  // namespace hopsum::server
