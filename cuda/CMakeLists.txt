if(HOPSUM_CUDA)
  # Code for one minor version runs on the later ones of its family, and the PTX on GPUs newer than all of these.
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
    if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
      list(APPEND CMAKE_CUDA_ARCHITECTURES 100-real 120-real)
    endif()
    set(CMAKE_CUDA_ARCHITECTURES ${CMAKE_CUDA_ARCHITECTURES} CACHE STRING "The GPUs to compile for")
  endif()
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
  enable_language(CUDA)

  add_library(hopsum_cuda STATIC keccakp_kernel.cu device.cpp device_hasher.cpp kernel_tuning.cpp locate.cpp queue.cpp)
  target_link_libraries(hopsum_cuda PRIVATE CUDA::cudart)
else()
  add_library(hopsum_cuda STATIC absent.cpp device_hasher.cpp)
endif()
add_library(hopsum::cuda ALIAS hopsum_cuda)
target_include_directories(hopsum_cuda PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(hopsum_cuda PUBLIC hopsum_core)

# Thrust's kernels take 11 MB. So programs that only hash do without them, and the others share one copy.
if(HOPSUM_PROGRAMS)
  add_library(hopsum_cuda_grouping SHARED grouping/$<IF:$<BOOL:${HOPSUM_CUDA}>,grouping.cu,absent.cpp>)
  set_target_properties(hopsum_cuda_grouping PROPERTIES OUTPUT_NAME hopsum-gpu-grouping)
  target_include_directories(hopsum_cuda_grouping PUBLIC grouping)
  target_link_libraries(hopsum_cuda_grouping PUBLIC hopsum_cuda hopsum_grouping)

  # So that the linters know how to compile what this build leaves out.
  add_library(hopsum_cuda_absent OBJECT EXCLUDE_FROM_ALL absent.cpp grouping/absent.cpp)
  target_link_libraries(hopsum_cuda_absent PRIVATE hopsum_cuda_grouping)
endif()
