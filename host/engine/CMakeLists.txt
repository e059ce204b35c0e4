add_layer(engine_layer OBJECT
  batch_operation.cpp cores.cpp cpu_slice.cpp dispatcher.cpp engine.cpp gpu_batch.cpp gpu_checks.cpp gpu_pool.cpp
  io_tasks.cpp message_operation.cpp operation.cpp placement.cpp workers.cpp)
target_link_libraries(hopsum_engine_layer PUBLIC hopsum_input_layer)
