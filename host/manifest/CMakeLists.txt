add_layer(manifest STATIC
  audit_job.cpp check_job.cpp compare_job.cpp digest_layout.cpp digest_lines.cpp function_guess.cpp hashdeep.cpp
  list_formats.cpp list_loader.cpp file_versions.cpp hash_job.cpp inventory.cpp journal.cpp line_format.cpp
  respelling.cpp resumption.cpp root.cpp tensor_jobs.cpp tree_digest.cpp update_job.cpp update_verdict.cpp url_checkpoint.cpp
  writer.cpp
  checksum_batch.cpp folder_comparison.cpp store_match.cpp store_queries.cpp
  file_judge.cpp scrub_job.cpp scrub_list.cpp scrub_parts.cpp scrub_share.cpp scrub_state.cpp scrub_totals.cpp
  bag.cpp bag_contents.cpp bag_tag_file.cpp hub_cache.cpp)
target_link_libraries(hopsum_manifest PUBLIC hopsum_manifest_bare hopsum_image
                                      PRIVATE hopsum_checkpoint nlohmann_json::nlohmann_json utf8proc::utf8proc)
