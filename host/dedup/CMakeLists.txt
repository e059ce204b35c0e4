# Apart, since the daemon and its client need no more than this.
add_layer(grouping STATIC grouping/group_host.cpp grouping/grouping.cpp grouping/groups.cpp)
target_include_directories(hopsum_grouping SYSTEM PRIVATE ${HOPSUM_THRUST_INCLUDE})
target_compile_definitions(hopsum_grouping PRIVATE THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_OMP)
target_link_libraries(hopsum_grouping PUBLIC hopsum_core PRIVATE OpenMP::OpenMP_CXX absl::hash)

add_layer(dedup STATIC
  context.cpp cutter.cpp digest_set.cpp outputs.cpp
  chunks/chunk_cutter.cpp chunks/chunker.cpp chunks/estimate.cpp
  corpus/csv_check.cpp corpus/decoder.cpp corpus/encoder.cpp corpus/lzw_codec.cpp
  corpus/json_record.cpp corpus/json_text.cpp corpus/line_blocks.cpp corpus/line_copy.cpp
  corpus/line_cutter.cpp corpus/lines.cpp corpus/memory_limit.cpp
  corpus/place_speller.cpp corpus/repeats_job.cpp corpus/text_format.cpp
  corpus/line_options.cpp corpus/removed_list.cpp
  decide/decider.cpp decide/group_list.cpp decide/rules.cpp decide/sketcher.cpp
  near/characters.cpp near/min_hash.cpp near/near_search.cpp near/shingle_set.cpp near/test_set.cpp
  near/verifier.cpp near/words.cpp
  files/duplicates_job.cpp files/find.cpp files/folders.cpp files/reclaim.cpp
  index/database.cpp index/index.cpp index/index_query.cpp index/index_update.cpp)
target_link_libraries(hopsum_dedup PUBLIC hopsum_dedup_bare hopsum_support hopsum_grouping
  PRIVATE SQLite3::SQLite3 absl::flat_hash_map absl::flat_hash_set nlohmann_json::nlohmann_json
          simdjson::simdjson utf8proc::utf8proc ZLIB::ZLIB ${HOPSUM_ZSTD})
# GCC would make vectors of the scalar loops, which is slower.
function(add_text_lanes source)
  target_sources(hopsum_dedup PRIVATE ${source})
  set_property(SOURCE ${source} PROPERTY COMPILE_OPTIONS -O2 -fno-tree-vectorize -Wno-psabi ${ARGN})
endfunction()
add_text_lanes(near/text_lanes_baseline.cpp)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(hopsum_dedup PRIVATE chunks/gear_sieve_avx512.cpp)
  set_property(SOURCE chunks/gear_sieve_avx512.cpp PROPERTY COMPILE_OPTIONS -mavx512f -mavx512vl)
  add_text_lanes(near/text_lanes_avx2.cpp -mavx2 -mbmi -mbmi2)
  add_text_lanes(near/text_lanes_avx512.cpp -mavx512f -mavx512vl -mavx512bw -mbmi -mbmi2)
endif()
if(HOPSUM_SANITIZE)  # Thrust's references fail these checks, and with them GCC cannot compile Abseil's hash tables
  set_property(SOURCE files/folders.cpp grouping/group_host.cpp near/verifier.cpp
               PROPERTY COMPILE_OPTIONS -fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute)
endif()
