add_layer(core_layer OBJECT
  algorithm.cpp batch_plan.cpp gathered_tree.cpp hasher.cpp hasher_serial.cpp hopmac.cpp keccak_p.cpp kernel.cpp
  koala.cpp koala_batch.cpp self_test.cpp serial.cpp sponges.cpp)
target_link_libraries(hopsum_core_layer PUBLIC hopsum_checksums_layer)
# No unity build here: what GCC inlines depends on the size of the unit, and the kernels are tuned one by one.
set_target_properties(hopsum_core_layer PROPERTIES UNITY_BUILD OFF)

# GCC's usual passes lengthen live ranges across a round and so spill. With 16 registers it does best to keep the
# source's order, which is worth about 10%.
set(source_order "$<$<CXX_COMPILER_ID:GNU>:-fno-tree-ter;-fno-schedule-insns2;-fno-tree-reassoc>")
function(add_cpu_kernel source)
  target_sources(hopsum_core_layer PRIVATE ${source})
  set_property(SOURCE ${source} PROPERTY COMPILE_OPTIONS -O2 -Wno-psabi ${ARGN})
  if(HOPSUM_SANITIZE)  # keeps the state in registers; reads of the input are still checked
    set_property(SOURCE ${source} APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize-address-use-after-scope -fno-sanitize=undefined)
  endif()
endfunction()
add_cpu_kernel(kernel_baseline.cpp "${source_order}")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_cpu_kernel(kernel_avx2.cpp -mavx2 -mbmi -mbmi2 "${source_order}")
  add_cpu_kernel(koala_avx512.cpp -mavx512f -mavx512vl)
  # Its assembly owns the vector registers. Code that a sanitizer or the linker put in between would overwrite them.
  add_cpu_kernel(kernel_avx512.cpp -mno-sse -fno-sanitize=all -fno-lto)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_cpu_kernel(kernel_arm_sha3.cpp -march=armv8.2-a+sha3)
endif()
set_property(SOURCE hasher.cpp PROPERTY COMPILE_OPTIONS -O3)  # vectorizes the XOR of a partial block
