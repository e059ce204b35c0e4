add_layer(input_layer OBJECT
  buffer_pool.cpp file.cpp file_system.cpp mounts.cpp page_cache.cpp read_ahead.cpp read_tuner.cpp readers.cpp
  source.cpp version.cpp)
target_link_libraries(hopsum_input_layer PUBLIC hopsum_core_layer Threads::Threads)
