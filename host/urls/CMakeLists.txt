# What reads buckets and the web. It is a module, so that only a run that is given a URL loads AWS's libraries.
add_library(hopsum_urls_layer OBJECT
  aws.cpp aws_settings.cpp bucket_walk.cpp client.cpp connection.cpp host.cpp listing.cpp object.cpp open_end.cpp
  ranged_source.cpp redirects.cpp reply.cpp s3_checksums.cpp signer.cpp stream_source.cpp url_storage.cpp xml.cpp)
target_include_directories(hopsum_urls_layer PUBLIC ..)
target_compile_options(hopsum_urls_layer PRIVATE -fvisibility=hidden)
target_link_libraries(hopsum_urls_layer PUBLIC hopsum_storage AWS::aws-c-auth AWS::aws-checksums)

add_library(hopsum_urls MODULE)
set_target_properties(hopsum_urls PROPERTIES OUTPUT_NAME hopsum-urls)
target_link_libraries(hopsum_urls PRIVATE hopsum_urls_layer)
make_self_contained(hopsum_urls)
