# Apart, since the daemon and its client need no more than this.
add_layer(grouping STATIC group_host.cpp grouping.cpp groups.cpp)
target_include_directories(hopsum_grouping SYSTEM PRIVATE ${HOPSUM_THRUST_INCLUDE})
target_compile_definitions(hopsum_grouping PRIVATE THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_OMP)
target_link_libraries(hopsum_grouping PUBLIC hopsum_core PRIVATE OpenMP::OpenMP_CXX absl::hash)

add_layer(dedup STATIC
  against.cpp chunk_cutter.cpp chunker.cpp compression.cpp cutter.cpp database.cpp digest_set.cpp estimate.cpp find.cpp
  folders.cpp index.cpp index_query.cpp index_update.cpp json_record.cpp json_tree.cpp line_blocks.cpp line_copy.cpp
  line_cutter.cpp lines.cpp memory_limit.cpp output_folder.cpp partitions.cpp reclaim.cpp scan.cpp spool.cpp
  text_format.cpp)
target_link_libraries(hopsum_dedup PUBLIC hopsum_storage hopsum_grouping
  PRIVATE SQLite3::SQLite3 absl::flat_hash_map absl::flat_hash_set simdjson::simdjson ZLIB::ZLIB ${HOPSUM_ZSTD})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(hopsum_dedup PRIVATE gear_sieve_avx512.cpp)
  set_property(SOURCE gear_sieve_avx512.cpp PROPERTY COMPILE_OPTIONS -mavx512f -mavx512vl)
endif()
if(HOPSUM_SANITIZE)  # Thrust's references fail these checks, and with them GCC cannot compile Abseil's hash tables
  set_property(SOURCE folders.cpp group_host.cpp scan.cpp
               PROPERTY COMPILE_OPTIONS -fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute)
endif()
