add_layer(dataset STATIC
  change_list.cpp file_batch.cpp file_queue.cpp file_versions.cpp filter.cpp footprint.cpp hash_function.cpp image.cpp
  inventory.cpp journal.cpp list_root.cpp listed_name.cpp listing.cpp manifest.cpp map_check.cpp map_file.cpp
  map_update.cpp map_write.cpp pieced_source.cpp qcow2_disk.cpp qcow2_file.cpp storage.cpp tree_digest.cpp walker.cpp)
target_link_libraries(hopsum_dataset PUBLIC hopsum_support hopsum_core
                                     PRIVATE nlohmann_json::nlohmann_json utf8proc::utf8proc
                                             libdeflate::libdeflate_shared ${HOPSUM_ZSTD})
