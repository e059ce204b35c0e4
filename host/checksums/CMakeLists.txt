add_layer(checksums_layer OBJECT checksums.cpp openssl.cpp)
set_target_properties(hopsum_checksums_layer PROPERTIES UNITY_BUILD OFF)

# The steps are written so that each sum's last term is the one that comes late. GCC would reorder them.
function(add_checksum_code source)
  target_sources(hopsum_checksums_layer PRIVATE ${source})
  set_property(SOURCE ${source} PROPERTY COMPILE_OPTIONS -O2 -Wno-psabi $<$<CXX_COMPILER_ID:GNU>:-fno-tree-reassoc> ${ARGN})
  if(HOPSUM_SANITIZE)  # keeps the words in registers; reads of the input are still checked
    set_property(SOURCE ${source} APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize-address-use-after-scope -fno-sanitize=undefined)
  endif()
endfunction()
add_checksum_code(baseline.cpp)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_checksum_code(avx2.cpp -mavx2)
  add_checksum_code(avx512.cpp -mavx512f -mavx512vl -mavx512bw)
  add_checksum_code(sha_instructions.cpp -msha -msse4.1)
endif()
