# The core library needs only the C++ standard library.
add_library(hopsum_core STATIC
  cpu/kernel.cpp cpu/kernel_baseline.cpp cpu/sponges.cpp
  engine/batch_submit.cpp engine/cores.cpp engine/engine.cpp engine/message.cpp engine/offload.cpp
  engine/pipeline.cpp engine/scheduler.cpp engine/self_test.cpp
  io/file.cpp io/source.cpp
  keccak/keccak_p.cpp
  koala/batch.cpp koala/koala.cpp
  tree/algorithm.cpp tree/batch.cpp tree/hasher.cpp tree/hopmac.cpp)
add_library(hopsum::core ALIAS hopsum_core)
target_compile_features(hopsum_core PUBLIC cxx_std_20)
target_include_directories(hopsum_core PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> PRIVATE .)
target_link_libraries(hopsum_core PUBLIC Threads::Threads)

# The same, with the headers that are not installed.
add_library(hopsum_internal INTERFACE)
target_include_directories(hopsum_internal INTERFACE .)
target_link_libraries(hopsum_internal INTERFACE hopsum_core)
target_compile_definitions(hopsum_internal INTERFACE HOPSUM_VERSION="${PROJECT_VERSION}")

# GCC's usual passes lengthen live ranges across a round and so spill. With 16 registers it does best to keep the
# source's order; with 32, to schedule for register pressure. Each is worth about 10%.
set(source_order "$<$<CXX_COMPILER_ID:GNU>:-fno-tree-ter;-fno-schedule-insns2;-fno-tree-reassoc>")
set(least_pressure "$<$<CXX_COMPILER_ID:GNU>:-fno-tree-ter;-fschedule-insns;-fsched-pressure>")
function(add_cpu_kernel source)
  target_sources(hopsum_core PRIVATE ${source})
  set_property(SOURCE ${source} PROPERTY COMPILE_OPTIONS -O2 -Wno-psabi ${ARGN})
  if(HOPSUM_SANITIZE)  # keeps the state in registers; reads of the input are still checked
    set_property(SOURCE ${source} APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize-address-use-after-scope -fno-sanitize=undefined)
  endif()
endfunction()
add_cpu_kernel(cpu/kernel_baseline.cpp "${source_order}")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_cpu_kernel(cpu/kernel_avx2.cpp -mavx2 -mbmi -mbmi2 "${source_order}")
  add_cpu_kernel(cpu/kernel_avx512.cpp -mavx512f -mavx512vl -mbmi -mbmi2 "${least_pressure}")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_cpu_kernel(cpu/kernel_arm_sha3.cpp -march=armv8.2-a+sha3)
endif()
set_property(SOURCE tree/hasher.cpp PROPERTY COMPILE_OPTIONS -O3)  # vectorizes the XOR of a partial block

if(NOT HOPSUM_PROGRAMS)
  return()
endif()

# What the programs build on the core, with the libraries that it takes.
add_library(hopsum_tools STATIC
  dedup/groups.cpp
  files/file_queue.cpp files/recipe.cpp files/tree_digest.cpp files/walker.cpp
  manifest/inventory.cpp manifest/journal.cpp manifest/manifest.cpp
  map/map_check.cpp map/map_file.cpp map/map_write.cpp
  net/address.cpp
  store/output_file.cpp store/records.cpp
  text/line_reader.cpp text/text.cpp)
target_link_libraries(hopsum_tools PUBLIC hopsum_internal fmt::fmt absl::strings PRIVATE utf8_range::utf8_validity ZLIB::ZLIB)

add_library(hopsum_command_line STATIC cli/command_line.cpp)
target_compile_definitions(hopsum_command_line PUBLIC CLI11_COMPILE)
target_compile_options(hopsum_command_line PRIVATE -O1)  # more takes long, and it runs once
target_link_libraries(hopsum_command_line PUBLIC hopsum_tools CLI11::CLI11)

add_library(hopsum_grouping STATIC dedup/group_host.cpp dedup/grouping.cpp)
target_include_directories(hopsum_grouping SYSTEM PRIVATE ${HOPSUM_THRUST_INCLUDE})
target_compile_definitions(hopsum_grouping PRIVATE THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_OMP)
target_link_libraries(hopsum_grouping PUBLIC hopsum_tools PRIVATE OpenMP::OpenMP_CXX absl::hash)

add_library(hopsum_dedup STATIC
  dedup/chunker.cpp dedup/estimate.cpp dedup/find.cpp dedup/folders.cpp dedup/json_record.cpp dedup/lines.cpp
  dedup/scan.cpp index/database.cpp index/index.cpp index/query.cpp index/update.cpp)
target_link_libraries(hopsum_dedup PUBLIC hopsum_grouping
  PRIVATE SQLite3::SQLite3 absl::flat_hash_map absl::flat_hash_set nlohmann_json::nlohmann_json)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(hopsum_dedup PRIVATE dedup/gear_sieve_avx512.cpp)
  set_property(SOURCE dedup/gear_sieve_avx512.cpp PROPERTY COMPILE_OPTIONS -mavx512f -mavx512vl)
endif()
if(HOPSUM_SANITIZE)  # Thrust's references fail these checks, and with them GCC cannot compile Abseil's hash tables
  set_property(SOURCE dedup/folders.cpp dedup/group_host.cpp dedup/scan.cpp
               PROPERTY COMPILE_OPTIONS -fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute)
endif()
