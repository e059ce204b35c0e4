# Most of a build's time would go on parsing the same large headers. Only third parties' are precompiled, and the linters
# run without them, so a missing include still shows.
function(precompile target)
  if(NOT TARGET ${target})
    return()
  endif()
  target_precompile_headers(${target} PRIVATE
    <algorithm> <chrono> <condition_variable> <deque> <filesystem> <functional> <list> <map> <memory> <mutex> <thread>
    ${ARGN})
  # A source with flags of its own could not use them.
  get_target_property(folder ${target} SOURCE_DIR)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    get_source_file_property(flags ${folder}/${source} TARGET_DIRECTORY ${target} COMPILE_OPTIONS)
    if(flags)
      set_source_files_properties(${folder}/${source} TARGET_DIRECTORY ${target} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
    endif()
  endforeach()
endfunction()

foreach(target IN ITEMS hopsum_engine_layer hopsum_input_layer)
  precompile(${target})
endforeach()
foreach(target IN ITEMS hopsum_dataset hopsum_dedup hopsum hopsum-bench)
  precompile(${target} <fmt/format.h>)
endforeach()
foreach(target IN ITEMS hopsum-core-tests hopsum-tools-tests hopsum-program-tests)
  precompile(${target} <gmock/gmock.h> <random>)
endforeach()
precompile(hopsum_calls <hopsum/v1/hash.pb.h>)
precompile(hopsum_remote <future> <grpcpp/generic/generic_stub.h> <hopsum/v1/hash.pb.h>)
