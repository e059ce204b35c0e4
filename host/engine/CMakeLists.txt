add_layer(engine_layer OBJECT
  batch_operation.cpp cores.cpp cpu_slice.cpp driver_threads.cpp engine.cpp gpu_batch.cpp gpu_checks.cpp
  gpu_lifetime.cpp gpu_pool.cpp gpu_queue.cpp gpu_ring.cpp io_tasks.cpp message_operation.cpp operation.cpp placement.cpp
  resident_runs.cpp serial_lanes.cpp workers.cpp)
target_link_libraries(hopsum_engine_layer PUBLIC hopsum_input_layer)
