add_layer(repair STATIC
  absent_folders.cpp chunk_supply.cpp file_copy.cpp file_replacement.cpp folder.cpp folder_repair.cpp folder_survey.cpp
  folder_undo.cpp image_repair.cpp image_target.cpp image_undo.cpp in_use.cpp mosaic.cpp repair_job.cpp saved_file.cpp
  source_folders.cpp io.cpp)
target_link_libraries(hopsum_repair PUBLIC hopsum_manifest)
