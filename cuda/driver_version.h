#pragma once

#include <string>

namespace hopsum::cuda {

// Returns why a driver for CUDA `driver` cannot run programs built with `toolkit`, or "" if it can. Both are numbers
// such as 12040. Only the major version matters. The oldest driver for each is from NVIDIA's compatibility guide.
inline std::string why_driver_is_unfit(int driver, int toolkit) {
  const int major = toolkit / 1000;
  if (driver == 0) return "no NVIDIA driver is installed";
  if (driver / 1000 >= major) return "";
  const std::string needed = major == 12 ? "driver 525 or later" : major == 13 ? "driver 580 or later" : "a newer one";
  return "the NVIDIA driver is too old: it supports CUDA " + std::to_string(driver / 1000) + "." +
         std::to_string(driver % 1000 / 10) + ", and this build for CUDA " + std::to_string(major) + " needs " + needed;
}

}  // namespace hopsum::cuda
