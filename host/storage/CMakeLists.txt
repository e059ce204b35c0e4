add_layer(storage STATIC
  absent_drives.cpp disk_use.cpp file_batch.cpp file_queue.cpp filter.cpp folder_reader.cpp function_policy.cpp
  hash_function.cpp local_storage.cpp routing_storage.cpp second_views.cpp session.cpp storage.cpp url_rules.cpp
  read_limit.cpp walker.cpp write_watch.cpp)
target_link_libraries(hopsum_storage PUBLIC hopsum_support_bare hopsum_core)
