# Files, JSON and error helpers, which the encoders and the programs use too.
add_library(sparsp_support STATIC
  src/support/config.cpp
  src/support/json.cpp
  src/support/mapped_file.cpp
  src/support/pending_file.cpp
  src/support/units.cpp)
target_include_directories(sparsp_support PUBLIC include src)
target_link_libraries(sparsp_support
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json
  PRIVATE sparsp_options ZLIB::ZLIB)

# All of the core, for the shared library and for the tests that reach below its API.
add_library(sparsp_static STATIC
  src/attention/cross_attention.cpp
  src/attention/distributed_attention.cpp
  src/attention/executor.cpp
  src/attention/mask_maker.cpp
  src/attention/ring_schedule.cpp
  src/attention/routed_schedule.cpp
  src/attention/schedule.cpp
  src/attention/schedule_builder.cpp
  src/attention/stages.cpp
  src/bench/attention_bench.cpp
  src/bench/bench_tools.cpp
  src/bench/decode_bench.cpp
  src/bench/kernel_bench.cpp
  src/bench/rig.cpp
  src/bench/step_bench.cpp
  src/bench/transfer_bench.cpp
  src/c_api/attention.cpp
  src/c_api/guard.cpp
  src/c_api/named_options.cpp
  src/c_api/pipeline.cpp
  src/device/cpu_device.cpp
  src/device/device.cpp
  src/device/host_memory.cpp
  src/device/open_devices.cpp
  src/device/pci.cpp
  src/device/stand_in.cpp
  src/device/table_stream.cpp
  src/device/tracer.cpp
  src/hub/pull.cpp
  src/hub/repository.cpp
  src/hub/settings.cpp
  src/models/cogvideox/model.cpp
  src/models/cogvideox/transformer.cpp
  src/models/cogvideox/transformer_weights.cpp
  src/models/cogvideox/vae_decoder.cpp
  src/models/component.cpp
  src/models/encoders/clip.cpp
  src/models/encoders/llama.cpp
  src/models/encoders/t5.cpp
  src/models/expert_names.cpp
  src/models/families.cpp
  src/models/hunyuan/model.cpp
  src/models/hunyuan/transformer.cpp
  src/models/hunyuan/transformer_weights.cpp
  src/models/hunyuan/vae_decoder.cpp
  src/models/image_scaling.cpp
  src/models/layers/dense_attention.cpp
  src/models/layers/grouped_vae.cpp
  src/models/layers/grouped_vae_weights.cpp
  src/models/layers/linear.cpp
  src/models/layers/plain_block.cpp
  src/models/layers/positions.cpp
  src/models/layers/token_state.cpp
  src/models/recognize.cpp
  src/models/video_model.cpp
  src/models/wan/companions.cpp
  src/models/wan/model.cpp
  src/models/wan/single_files.cpp
  src/models/wan/transformer.cpp
  src/models/wan/transformer_weights.cpp
  src/models/wan/vae_config.cpp
  src/models/wan/vae_decoder.cpp
  src/models/wan/vae_encoder.cpp
  src/models/wan/vae_stream.cpp
  src/pipeline/arrangement.cpp
  src/pipeline/conditions.cpp
  src/pipeline/demo_model.cpp
  src/pipeline/denoiser.cpp
  src/pipeline/description.cpp
  src/pipeline/fault_search.cpp
  src/pipeline/forecast.cpp
  src/pipeline/frame_stream.cpp
  src/pipeline/job.cpp
  src/pipeline/link_survey.cpp
  src/pipeline/machinery.cpp
  src/pipeline/memory_planner.cpp
  src/pipeline/model.cpp
  src/pipeline/pass_team.cpp
  src/pipeline/pipeline.cpp
  src/pipeline/predicted_time.cpp
  src/pipeline/rehearsal.cpp
  src/pipeline/report_json.cpp
  src/pipeline/request_json.cpp
  src/pipeline/resident_weights.cpp
  src/pipeline/run_stages.cpp
  src/pipeline/run_state.cpp
  src/pipeline/saved_run_json.cpp
  src/pipeline/sharded_attention.cpp
  src/pipeline/weight_stream.cpp
  src/pipeline/workloads.cpp
  src/plan/annealer.cpp
  src/plan/cost.cpp
  src/plan/direct_plans.cpp
  src/plan/head_layouts.cpp
  src/plan/home_search.cpp
  src/plan/partition.cpp
  src/plan/planner.cpp
  src/plan/routing.cpp
  src/plan/search_problem.cpp
  src/plan/spectral_cuts.cpp
  src/plan/tiling.cpp
  src/sampling/latents.cpp
  src/sampling/noise.cpp
  src/sampling/solver.cpp
  src/sparsity/block_mask.cpp
  src/sparsity/mask_tools.cpp
  src/sparsity/npy_mask.cpp
  src/sparsity/pattern.cpp
  src/sparsity/pattern_options.cpp
  src/sparsity/patterns/from_file.cpp
  src/sparsity/patterns/pooled.cpp
  src/sparsity/patterns/radial.cpp
  src/sparsity/patterns/sliding_tile.cpp
  src/sparsity/patterns/spatial_temporal.cpp
  src/sparsity/token_order.cpp
  src/telemetry/names.cpp
  src/telemetry/perfetto.cpp
  src/telemetry/recording_format.cpp
  src/telemetry/recording_reader.cpp
  src/telemetry/recording_writer.cpp
  src/text/byte_pairs.cpp
  src/text/character_map.cpp
  src/text/clean_prompt.cpp
  src/text/html_entities.cpp
  src/text/tokenizer.cpp
  src/text/tokenizer_files.cpp
  src/text/tokenizer_rules.cpp
  src/text/unicode.cpp
  src/text/unigram.cpp
  src/transfer/cluster.cpp
  src/transfer/copy_transport.cpp
  src/transfer/fabric.cpp
  src/transfer/launch.cpp
  src/transfer/links.cpp
  src/transfer/socket.cpp
  src/transfer/socket_transport.cpp
  src/transfer/team.cpp
  src/transfer/transport.cpp
  src/weights/checkpoint.cpp
  src/weights/gguf.cpp
  src/weights/lora.cpp
  src/weights/safetensors.cpp
  src/weights/stored_tensor.cpp
  src/weights/weight.cpp
  src/weights/weight_file.cpp
  src/weights/weight_loader.cpp)
# Most of a file's compile time goes into its headers, so a folder's files are compiled together.
# The race tests replace single files of the other folders.
get_target_property(core_sources sparsp_static SOURCES)
list(FILTER core_sources EXCLUDE REGEX "^src/(attention|device|transfer)/")
foreach(source IN LISTS core_sources)
  get_filename_component(folder ${source} DIRECTORY)
  string(MAKE_C_IDENTIFIER ${folder} group)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
endforeach()
set_target_properties(sparsp_static PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
target_include_directories(sparsp_static PUBLIC include)
target_compile_definitions(sparsp_static PRIVATE SPARSP_VERSION="${PROJECT_VERSION}")
target_link_libraries(sparsp_static PRIVATE
  sparsp_options sparsp_support sparsp_kernels
  Metis PkgConfig::hwloc PkgConfig::sentencepiece PkgConfig::unicode OpenMP::OpenMP_CXX Threads::Threads ZLIB::ZLIB ${CMAKE_DL_LIBS})

if(SPARSP_HAS_CUDA)
  target_sources(sparsp_static PRIVATE src/device/card_slices.cpp src/device/cuda_device.cpp src/device/shared_pixels.cpp)
else()
  target_sources(sparsp_static PRIVATE src/device/no_cuda.cpp)
endif()
if(SPARSP_HAS_HUB)
  target_sources(sparsp_static PRIVATE src/hub/http.cpp)
  target_link_libraries(sparsp_static PRIVATE PkgConfig::download)
else()
  target_sources(sparsp_static PRIVATE src/hub/no_http.cpp)
endif()
if(TARGET nccl)
  target_sources(sparsp_static PRIVATE src/transfer/nccl_transport.cpp)
  target_link_libraries(sparsp_static PRIVATE nccl)
else()
  target_sources(sparsp_static PRIVATE src/transfer/no_nccl.cpp)
endif()

if(SPARSP_SANITIZE)
  # What guides the fuzzer. It would only slow the folders without parsers.
  target_compile_options(sparsp_support PRIVATE -fsanitize=fuzzer-no-link)
  foreach(folder pipeline sampling sparsity telemetry text weights)
    set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/sparsp_static.dir/Unity/unity_src_${folder}_cxx.cxx
      PROPERTIES COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
  endforeach()
endif()

sparsp_add_shared_library(core src/c_api/version.cpp)
target_compile_definitions(sparsp_core PRIVATE SPARSP_VERSION="${PROJECT_VERSION}")
target_link_libraries(sparsp_core PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,sparsp_static>")

# The library finds the demo model from its own place, so the build folder is laid out as a prefix.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/sparsp)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/assets/demo/model ${PROJECT_BINARY_DIR}/share/sparsp/demo SYMBOLIC)
