#include "common/modules.h"

#include <dlfcn.h>

#include <filesystem>

namespace hopsum {

std::string path_of_module(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / "../lib" / name;
}

void* load_function(const std::string& library, const char* name) {
  void* handle = dlopen(library.c_str(), RTLD_LAZY);
  void* entry = handle != nullptr ? dlsym(handle, name) : nullptr;
  if (entry == nullptr) throw Error(ErrorKind::kUnavailable, std::string("cannot load ") + dlerror());
  return entry;
}

DaemonConnector load_daemons_at(ClientOptions options, const std::string& library) {
  const auto connect = reinterpret_cast<decltype(&hopsum_connect)>(load_function(library, "hopsum_connect"));
  return [connect, options = std::move(options)](Engine& engine) -> Daemons& { return *connect(options, engine); };
}

}  // namespace hopsum
