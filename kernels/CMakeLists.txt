add_library(sparsp_kernels STATIC
  cpu/attention.cpp
  cpu/block_selection.cpp
  cpu/cpu_kernels.cpp
  cpu/guard.cpp
  cpu/int8_attention.cpp
  cpu/int8_linear.cpp
  cpu/int8_tiles.cpp
  cpu/merge_delta.cpp
  cpu/onednn.cpp
  cpu/rows.cpp
  cpu/summaries.cpp
  cpu/summary_covariance.cpp
  cpu/unpack.cpp)
target_include_directories(sparsp_kernels PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(sparsp_kernels PRIVATE
  sparsp_options OneDnn PkgConfig::highway OpenMP::OpenMP_CXX)
# These let loops with comparisons and square roots vectorise, and change no result.
target_compile_options(sparsp_kernels PRIVATE
  "$<$<COMPILE_LANGUAGE:CXX>:-fno-math-errno;-fno-trapping-math;-ffp-contract=fast>")
# One copy of each kernel for AVX-512, AVX2 and the baseline is enough.
target_compile_definitions(sparsp_kernels PRIVATE "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")

if(SPARSP_HAS_CUDA)
  target_sources(sparsp_kernels PRIVATE
    cuda/attention_fp32.cu
    cuda/attention_mma.cu
    cuda/block_selection.cu
    cuda/cublas.cpp
    cuda/cuda_kernels.cpp
    cuda/cudnn.cpp
    cuda/gelu_choice.cpp
    cuda/group_statistics.cu
    cuda/guard.cu
    cuda/int8_attention.cu
    cuda/int8_convert.cu
    cuda/int8_matmul.cu
    cuda/int8_pack.cu
    cuda/int8_tuning.cpp
    cuda/merge_delta.cu
    cuda/pacing.cu
    cuda/pointwise.cu
    cuda/quantize_rows.cu
    cuda/row_reductions.cu
    cuda/summary_attention.cu
    cuda/summary_covariance.cu
    cuda/summary_moments.cu
    cuda/unpack.cu)
  set_source_files_properties(cuda/attention_mma.cu cuda/attention_wgmma.cu
    PROPERTIES COMPILE_OPTIONS -Xptxas=--warn-on-spills)
  # Hopper's own instructions compile for that one target, whatever else is being built.
  add_library(sparsp_hopper OBJECT
    cuda/attention_wgmma.cu cuda/int8_attention_wgmma.cu cuda/int8_matmul_wgmma.cu)
  set_target_properties(sparsp_hopper PROPERTIES CUDA_ARCHITECTURES OFF)
  target_compile_options(sparsp_hopper PRIVATE -gencode=arch=compute_90a,code=sm_90a)
  target_include_directories(sparsp_hopper PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(sparsp_hopper PRIVATE sparsp_options)
  target_sources(sparsp_kernels PRIVATE $<TARGET_OBJECTS:sparsp_hopper>)
  # The tests call every variant of a kernel by name.
  target_compile_definitions(sparsp_kernels INTERFACE SPARSP_HAS_CUDA)
  target_link_libraries(sparsp_kernels PUBLIC CUDA::cudart_static PRIVATE CUDA::cublasLt cudnn)
endif()
