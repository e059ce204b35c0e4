#include "urls/aws_settings.h"

#include <aws/common/string.h>
#include <aws/sdkutils/aws_profile.h>

#include "urls/aws.h"

namespace hopsum::urls {
namespace {

constexpr std::string_view kHostLetters = "abcdefghijklmnopqrstuvwxyz0123456789-";

std::shared_ptr<aws_string> string_of(const std::string& text) {
  return owned(aws_string_new_from_c_str(aws_default_allocator(), text.c_str()), aws_string_destroy);
}

// Null if there is no such file.
std::shared_ptr<aws_profile_collection> read_profiles(decltype(&aws_get_config_file_path) find,
                                                      aws_profile_source_type type) {
  const std::shared_ptr<aws_string> path(find(aws_default_allocator(), nullptr), aws_string_destroy);
  return {path ? aws_profile_collection_new_from_file(aws_default_allocator(), path.get(), type) : nullptr,
          aws_profile_collection_release};
}

const aws_profile* find_section(const std::shared_ptr<aws_profile_collection>& file, aws_profile_section_type type,
                                const std::string& name) {
  return file ? aws_profile_collection_get_section(file.get(), type, string_of(name).get()) : nullptr;
}

std::string setting_in(const aws_profile* section, const char* name, const char* inner_name = nullptr) {
  const aws_profile_property* found =
      section != nullptr ? aws_profile_get_property(section, string_of(name).get()) : nullptr;
  if (found == nullptr) return "";
  const aws_string* value = inner_name != nullptr
                                ? aws_profile_property_get_sub_property(found, string_of(inner_name).get())
                                : aws_profile_property_get_value(found);
  return value != nullptr ? aws_string_c_str(value) : "";
}

std::string first_set(std::initializer_list<std::string> values) {
  for (const std::string& value : values) {
    if (!value.empty()) return value;
  }
  return "";
}

}  // namespace

bool is_region(std::string_view name) {
  return !name.empty() && name.find_first_not_of(kHostLetters) == std::string_view::npos;
}

AwsSettings AwsSettings::of_environment() {
  const auto config = read_profiles(aws_get_config_file_path, AWS_PST_CONFIG);
  const auto keys = read_profiles(aws_get_credentials_file_path, AWS_PST_CREDENTIALS);
  const std::string name = first_set({environment_variable("AWS_PROFILE"), "default"});
  const aws_profile* profile = find_section(config, AWS_PROFILE_SECTION_TYPE_PROFILE, name);
  const aws_profile* with_keys = find_section(keys, AWS_PROFILE_SECTION_TYPE_PROFILE, name);
  if (name != "default" && profile == nullptr && with_keys == nullptr)
    throw Error(ErrorKind::kUnavailable, "AWS_PROFILE names " + name + ", and AWS's files have no such profile");
  const auto setting = [&](const char* key) {
    return first_set({setting_in(with_keys, key), setting_in(profile, key)});
  };
  const aws_profile* services = find_section(config, AWS_PROFILE_SECTION_TYPE_SERVICES, setting("services"));

  AwsSettings settings;
  settings.region = first_set({environment_variable("AWS_REGION"), environment_variable("AWS_DEFAULT_REGION"),
                               setting("region"), settings.region});
  settings.addressing_style = setting_in(profile, "s3", "addressing_style");
  settings.ca_bundle = first_set({environment_variable("AWS_CA_BUNDLE"), setting("ca_bundle")});
  settings.uses_sso = !first_set({setting("sso_session"), setting("sso_start_url")}).empty();
  const std::string endpoint =
      first_set({environment_variable("AWS_ENDPOINT_URL_S3"), environment_variable("AWS_ENDPOINT_URL"),
                 setting_in(services, "s3", "endpoint_url"), setting("endpoint_url")});
  try {
    if (!endpoint.empty()) settings.endpoint = Url::parse(endpoint);
    if (settings.endpoint && settings.endpoint->is_in_bucket()) refuse("it is a bucket");
  } catch (const Error& error) {
    throw Error(ErrorKind::kUnavailable, std::string("the endpoint is no web address: ") + error.what());
  }
  if (!settings.endpoint && !is_region(settings.region))
    throw Error(ErrorKind::kUnavailable, settings.region + " is not the name of a region");
  return settings;
}

Url AwsSettings::locate(const Url& object, const std::string& bucket_region) const {
  const char* domain = bucket_region.starts_with("cn-") ? ".amazonaws.com.cn" : ".amazonaws.com";
  Url url = endpoint.value_or(Url{"https", "", "s3." + bucket_region + domain, 443});
  if (url.path.ends_with('/')) url.path.pop_back();
  // A name with a dot would not match the certificate.
  const bool suits_host = !endpoint && object.host.find_first_not_of(kHostLetters) == std::string::npos;
  if (addressing_style == "virtual" || (addressing_style != "path" && suits_host)) {
    url.host = object.host + '.' + url.host;
  } else {
    url.path += '/' + object.host;
  }
  if (url.path.empty() || object.path != "/") url.path += percent_encoded(object.path, "/");
  url.user.clear();
  url.query = object.query;
  return url;
}

}  // namespace hopsum::urls
