# Sets SPARSP_HAS_CUDA, and if that is on, enables the language and defines the target `cudnn`,
# and `nccl` where that is found.
set(SPARSP_HAS_CUDA OFF)
if(NOT SPARSP_CUDA)
  return()
endif()

macro(sparsp_go_without_cuda reason)
  if(NOT SPARSP_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "SPARSP_CUDA is ON, but ${reason}")
  endif()
  message(STATUS "SparSP: building for the CPU alone, because ${reason}")
endmacro()

find_package(CUDAToolkit 12.5 QUIET)
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE)
  sparsp_go_without_cuda("no CUDA toolkit 12.5 or later was found")
  return()
endif()

find_path(SPARSP_CUDNN_INCLUDE cudnn.h
  HINTS ENV CUDNN_ROOT ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES include)
find_library(SPARSP_CUDNN_LIBRARY NAMES cudnn libcudnn.so.9
  HINTS ENV CUDNN_ROOT ${CUDAToolkit_LIBRARY_DIR} PATH_SUFFIXES lib)
if(NOT SPARSP_CUDNN_INCLUDE OR NOT SPARSP_CUDNN_LIBRARY)
  sparsp_go_without_cuda("cuDNN was not found (install it, or set CUDNN_ROOT)")
  return()
endif()
add_library(cudnn INTERFACE IMPORTED)
target_link_libraries(cudnn INTERFACE ${SPARSP_CUDNN_LIBRARY})
target_include_directories(cudnn INTERFACE ${SPARSP_CUDNN_INCLUDE})

if(SPARSP_NCCL)
  find_path(SPARSP_NCCL_INCLUDE nccl.h HINTS ENV NCCL_ROOT ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES include)
  find_library(SPARSP_NCCL_LIBRARY NAMES nccl libnccl.so.2
    HINTS ENV NCCL_ROOT ${CUDAToolkit_LIBRARY_DIR} PATH_SUFFIXES lib)
  if(SPARSP_NCCL_INCLUDE AND SPARSP_NCCL_LIBRARY)
    add_library(nccl INTERFACE IMPORTED)
    target_link_libraries(nccl INTERFACE ${SPARSP_NCCL_LIBRARY})
    target_include_directories(nccl INTERFACE ${SPARSP_NCCL_INCLUDE})
  elseif(NOT SPARSP_NCCL STREQUAL "AUTO")
    message(FATAL_ERROR "SPARSP_NCCL is ON, but NCCL was not found (install it, or set NCCL_ROOT)")
  endif()
endif()

if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
if(NOT CMAKE_CUDA_ARCHITECTURES)
  # The PTX of sm_80 serves any card that is not listed.
  set(CMAKE_CUDA_ARCHITECTURES 80 86-real 89-real 90-real)
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND CMAKE_CUDA_ARCHITECTURES 100-real 120-real)
  endif()
endif()
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
enable_language(CUDA)
set(CMAKE_CUDA_STANDARD 20)
# Debian 12's CMake does not know that nvcc has C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
set(SPARSP_HAS_CUDA ON)
message(STATUS "SparSP: CUDA ${CUDAToolkit_VERSION} for ${CMAKE_CUDA_ARCHITECTURES}")
