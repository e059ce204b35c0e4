add_layer(support STATIC address.cpp crc32.cpp unicode.cpp)
target_link_libraries(hopsum_support PUBLIC hopsum_support_bare fmt::fmt absl::strings
                                     PRIVATE utf8proc::utf8proc libdeflate::libdeflate_shared)

# Apart, since it sets the engine's options and CLI11 is slow to compile.
if(HOPSUM_PROGRAMS)
  add_library(hopsum_command_line STATIC command_line.cpp)
  target_compile_definitions(hopsum_command_line PUBLIC CLI11_COMPILE HOPSUM_VERSION="${PROJECT_VERSION}")
  target_compile_options(hopsum_command_line PRIVATE -O1)  # more takes long, and it runs once
  target_link_libraries(hopsum_command_line PUBLIC hopsum_support hopsum_core CLI11::CLI11)
endif()
