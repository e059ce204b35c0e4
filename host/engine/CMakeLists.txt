add_layer(engine_layer OBJECT
  batch_submit.cpp cores.cpp engine.cpp message.cpp offload.cpp pipeline.cpp scheduler.cpp self_test.cpp)
target_link_libraries(hopsum_engine_layer PUBLIC hopsum_input_layer)
