# Makes a CUDA toolkit of NVIDIA's PyPI wheels: those in SPARSP_NVIDIA_WHEELS, or for pip, its own.
set(SPARSP_NVIDIA_WHEELS "" CACHE PATH "A folder that holds packaging/nvidia-requirements.txt, installed")
if(SKBUILD AND NOT SPARSP_NVIDIA_WHEELS)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import nvidia.cu13 as c; print(*c.__path__, sep=';', end='')"
    OUTPUT_VARIABLE folders ERROR_QUIET)
  find_path(compiler_folder bin/nvcc PATHS ${folders} NO_DEFAULT_PATH NO_CACHE)
  if(compiler_folder)
    get_filename_component(SPARSP_NVIDIA_WHEELS ${compiler_folder}/../.. ABSOLUTE)
  endif()
endif()
if(NOT SPARSP_CUDA OR NOT SPARSP_NVIDIA_WHEELS)
  return()
endif()

# Wheels hold no links, so the names that the linker and CMake look for are missing.
set(wheels ${SPARSP_NVIDIA_WHEELS}/nvidia)
foreach(library cudart cublas cublasLt)
  file(CREATE_LINK lib${library}.so.13 ${wheels}/cu13/lib/lib${library}.so SYMBOLIC)
endforeach()
file(CREATE_LINK lib ${wheels}/cu13/lib64 SYMBOLIC)
set(CUDAToolkit_ROOT ${wheels}/cu13)
set(CMAKE_CUDA_COMPILER ${wheels}/cu13/bin/nvcc CACHE FILEPATH "")
set(SPARSP_CUDNN_INCLUDE ${wheels}/cudnn/include CACHE PATH "" FORCE)
set(SPARSP_CUDNN_LIBRARY ${wheels}/cudnn/lib/libcudnn.so.9 CACHE FILEPATH "" FORCE)
