#include "urls/aws.h"

#include <aws/auth/auth.h>
#include <aws/common/string.h>
#include <aws/io/channel_bootstrap.h>
#include <aws/io/event_loop.h>
#include <aws/io/host_resolver.h>
#include <aws/io/tls_channel_handler.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <random>
#include <span>

#include "engine/cores.h"

namespace hopsum::urls {
namespace {

// The library reads this much from a socket at once. With its own 16 KiB, system calls take most of the time.
constexpr size_t kSocketReadSize = size_t{256} << 10;

struct AddressList {
  AddressList() { aws_array_list_init_dynamic(&list, aws_default_allocator(), 4, sizeof(aws_host_address)); }
  AddressList(const AddressList&) = delete;
  AddressList& operator=(const AddressList&) = delete;
  ~AddressList() {
    for (aws_host_address& address : all()) aws_host_address_clean_up(&address);
    aws_array_list_clean_up(&list);
  }

  std::span<aws_host_address> all() const { return {static_cast<aws_host_address*>(list.data), list.length}; }

  aws_array_list list{};
};

// The library's own resolver starts threads that join one another as they end, which a forked child cannot do. This one
// works on the calling thread. The library races the addresses that it gets: one of each family, drawn by lot.
int resolve_here(aws_host_resolver* resolver, const aws_string* host, aws_on_host_resolved_result_fn* on_resolved,
                 const aws_host_resolution_config* config, void* user_data) {
  AddressList found;
  if (config->impl(resolver->allocator, host, &found.list, config->impl_data) != AWS_OP_SUCCESS) return AWS_OP_ERR;
  if (found.all().empty()) return aws_raise_error(AWS_IO_DNS_NO_ADDRESS_FOR_HOST);
  std::ranges::shuffle(found.all(), std::random_device());
  std::vector<aws_host_address> chosen;
  for (const aws_host_address& address : found.all()) {
    if (std::ranges::count(chosen, address.record_type, &aws_host_address::record_type) == 0) chosen.push_back(address);
  }
  aws_array_list list{};
  aws_array_list_init_static_from_initialized(&list, chosen.data(), chosen.size(), sizeof(aws_host_address));
  on_resolved(resolver, host, AWS_ERROR_SUCCESS, &list, user_data);
  return AWS_OP_SUCCESS;
}

// It is never destroyed, since a child has none of its threads to wait for.
struct EventLoops {
  EventLoops() {
    constexpr unsigned kMaxThreads = 16;
    calls.resolve_host = resolve_here;
    calls.record_connection_failure = [](aws_host_resolver*, const aws_host_address*) { return 0; };
    resolver.allocator = aws_default_allocator();
    resolver.vtable = &calls;
    aws_ref_count_init(&resolver.ref_count, &resolver, [](void* /*never*/) {});
    aws_client_bootstrap_options options{};
    options.host_resolver = &resolver;
    options.event_loop_group =
        aws_event_loop_group_new_default(resolver.allocator, std::min(available_cores(), kMaxThreads), nullptr);
    if (options.event_loop_group != nullptr) bootstrap = aws_client_bootstrap_new(resolver.allocator, &options);
    if (bootstrap == nullptr) throw library_error("the network's threads cannot be started", ErrorKind::kUnavailable);
  }

  const pid_t process = getpid();
  aws_host_resolver_vtable calls{};
  aws_host_resolver resolver{};
  aws_client_bootstrap* bootstrap = nullptr;
};

}  // namespace

Error library_error(const std::string& what, ErrorKind kind) {
  return {kind, what + ": " + aws_error_str(aws_last_error())};
}

aws_client_bootstrap* event_loops() {
  static std::atomic<EventLoops*> loops;
  static std::mutex starting;
  const auto are_running = [] { return loops != nullptr && loops.load()->process == getpid(); };
  if (!are_running()) {
    const std::lock_guard lock(starting);
    aws_auth_library_init(aws_default_allocator());
    g_aws_channel_max_fragment_size = std::max(g_aws_channel_max_fragment_size, kSocketReadSize);
    if (!are_running()) loops = new EventLoops;
  }
  return loops.load()->bootstrap;
}

std::shared_ptr<aws_tls_ctx> make_tls_context(const std::string& authorities) {
  const std::string file = authorities.empty() ? environment_variable("SSL_CERT_FILE") : authorities;
  const std::string folder = authorities.empty() ? environment_variable("SSL_CERT_DIR") : "";
  const auto or_null = [](const std::string& path) { return path.empty() ? nullptr : path.c_str(); };
  aws_tls_ctx_options options{};
  aws_tls_ctx_options_init_default_client(&options, aws_default_allocator());
  const std::shared_ptr<aws_tls_ctx_options> cleaned(&options, aws_tls_ctx_options_clean_up);
  aws_tls_ctx_options_set_minimum_tls_version(&options, AWS_IO_TLSv1_2);
  aws_tls_ctx* context = nullptr;
  if ((file + folder).empty() || aws_tls_ctx_options_override_default_trust_store_from_path(
                                     &options, or_null(folder), or_null(file)) == AWS_OP_SUCCESS)
    context = aws_tls_client_ctx_new(aws_default_allocator(), &options);
  if (context != nullptr) return {context, aws_tls_ctx_release};
  throw library_error((file + folder).empty()
                          ? "the system's CA certificates cannot be read; set SSL_CERT_FILE"
                          : "the CA certificates in " + (file.empty() ? folder : file) + " cannot be read",
                      ErrorKind::kUnavailable);
}

std::vector<std::string> look_up(const std::string& host) {
  const auto name = owned(aws_string_new_from_c_str(aws_default_allocator(), host.c_str()), aws_string_destroy);
  AddressList found;
  aws_default_dns_resolve(aws_default_allocator(), name.get(), &found.list, nullptr);
  std::vector<std::string> addresses(found.all().size());
  std::ranges::transform(found.all(), addresses.begin(),
                         [](const aws_host_address& each) { return aws_string_c_str(each.address); });
  return addresses;
}

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace hopsum::urls
