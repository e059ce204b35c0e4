add_layer(dataset STATIC
  file_batch.cpp file_queue.cpp hash_function.cpp inventory.cpp journal.cpp manifest.cpp map_check.cpp map_file.cpp
  map_write.cpp tree_digest.cpp walker.cpp)
target_link_libraries(hopsum_dataset PUBLIC hopsum_support hopsum_core)
