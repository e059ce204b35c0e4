add_layer(image STATIC
  block_cache.cpp change_list.cpp formats.cpp image.cpp image_queue.cpp local_image.cpp map_check.cpp map_file.cpp map_jobs.cpp
  map_reuse.cpp map_update.cpp map_write.cpp pieced_source.cpp qcow2_disk.cpp qcow2_file.cpp qemu_locks.cpp ranges.cpp)
target_link_libraries(hopsum_image PUBLIC hopsum_storage hopsum_support
                                   PRIVATE nlohmann_json::nlohmann_json libdeflate::libdeflate_shared ${HOPSUM_ZSTD})
