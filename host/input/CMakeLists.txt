add_layer(input_layer OBJECT file.cpp source.cpp)
target_link_libraries(hopsum_input_layer PUBLIC hopsum_core_layer Threads::Threads)
