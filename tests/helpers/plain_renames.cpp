// Preloaded, it makes every mount one with neither RENAME_NOREPLACE nor hard links. It can also die at a rename.
#include <cerrno>
#include <cstdlib>
#include <cstring>

extern "C" int renameat2(int /*from_folder*/, const char* /*from*/, int /*to_folder*/, const char* to,
                         unsigned /*flags*/) {
  if (const char* fatal = std::getenv("DIE_AT_RENAME_TO"); fatal != nullptr && std::strcmp(fatal, to) == 0)
    std::_Exit(9);
  errno = EINVAL;
  return -1;
}

extern "C" int link(const char* /*from*/, const char* /*to*/) {
  errno = EPERM;
  return -1;
}
