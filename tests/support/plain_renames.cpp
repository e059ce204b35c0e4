// Preloaded, it makes every mount one with neither RENAME_NOREPLACE nor hard links.
#include <cerrno>

extern "C" int renameat2(int /*from_folder*/, const char* /*from*/, int /*to_folder*/, const char* /*to*/,
                         unsigned /*flags*/) {
  errno = EINVAL;
  return -1;
}

extern "C" int link(const char* /*from*/, const char* /*to*/) {
  errno = EPERM;
  return -1;
}
