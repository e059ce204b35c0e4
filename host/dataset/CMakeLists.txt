add_layer(dataset STATIC
  file_batch.cpp file_queue.cpp filter.cpp footprint.cpp hash_function.cpp image.cpp inventory.cpp journal.cpp list_root.cpp
  listed_name.cpp   listing.cpp manifest.cpp map_check.cpp map_file.cpp map_write.cpp storage.cpp tree_digest.cpp walker.cpp)
target_link_libraries(hopsum_dataset PUBLIC hopsum_support hopsum_core PRIVATE utf8proc::utf8proc)
