#pragma once

/* SparSP's C API. docs/options.md lists the options.
 *
 * Options are a null pointer, or a list of "name=value" strings that ends with one.
 * One thread uses an object at a time. Closing a null pointer does nothing. */

#include <stddef.h>
#include <stdint.h>

#include "sparsp/export.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum sparsp_status {
  SPARSP_OK = 0,
  SPARSP_FAILED = 1,
  SPARSP_INVALID = 2, /* The request or an input file is wrong. */
  SPARSP_CANCELLED = 3
} sparsp_status;

SPARSP_EXPORT const char* sparsp_version(void);
/* Why this thread's latest failed call failed, as one line. It lasts until the next one fails. */
SPARSP_EXPORT const char* sparsp_last_error(void);

/* Generating */

typedef struct sparsp_pipeline sparsp_pipeline;

typedef enum sparsp_stage {
  SPARSP_STAGE_ENCODE_TEXT = 0,
  SPARSP_STAGE_LOAD = 1,
  SPARSP_STAGE_DENOISE = 2,
  SPARSP_STAGE_DECODE = 3
} sparsp_stage;

/* Packed 8-bit RGB, top row first. */
typedef struct sparsp_image {
  int32_t width;
  int32_t height;
  const uint8_t* rgb;
} sparsp_image;

/* This and the next last only for the callback. Later versions may add fields at their ends. */
typedef struct sparsp_frame {
  sparsp_image image;
  int32_t index;
  int32_t count;
  int32_t fps;
} sparsp_frame;

/* One kernel, wait or transfer. */
typedef struct sparsp_span {
  double begin_seconds;
  double end_seconds;
  uint64_t bytes;
  int32_t rank;
  int32_t peer;
  int32_t step;
  int32_t pass;
  int32_t layer;
  const char* lane;
  const char* activity;
} sparsp_span;

/* Any function may be null. Each returns 0 to go on, and anything else to cancel. */
typedef struct sparsp_callbacks {
  size_t size; /* sizeof(sparsp_callbacks), so that later versions can add to it. */
  void* user;
  int (*on_progress)(void* user, sparsp_stage stage, int done, int total);
  int (*on_frame)(void* user, const sparsp_frame* frame);
  int (*on_span)(void* user, const sparsp_span* span);
  /* Asked from several threads at once. The others are called on the calling thread. */
  int (*should_cancel)(void* user);
  /* A rounded size, a cut prompt and the like, as one line. The report has them all too. */
  int (*on_warning)(void* user, const char* warning);
  /* Each step's guess at the first frame. Its index is the step's. */
  int (*on_preview)(void* user, const sparsp_frame* frame);
  /* For a model with sound: all of it in -1..1, after the last frame. */
  int (*on_sound)(void* user, const float* left, const float* right, size_t samples,
                  int32_t sample_rate);
} sparsp_callbacks;

/* The pictures and the video that a run starts from. Any may be null. */
typedef struct sparsp_inputs {
  size_t size; /* sizeof(sparsp_inputs), as in all structs that begin so. */
  const sparsp_image* first_frame;
  const sparsp_image* last_frame;
  const sparsp_image* video;
  int32_t video_frames;
} sparsp_inputs;

/* `model` is a folder, a file or a hub id, or null for the built-in demo model. */
SPARSP_EXPORT sparsp_status sparsp_pipeline_open(const char* model, const char* const* options,
                                                 sparsp_pipeline** pipeline);
SPARSP_EXPORT void sparsp_pipeline_close(sparsp_pipeline* pipeline);

/* `first_frame` and `callbacks` may be null. */
SPARSP_EXPORT sparsp_status sparsp_generate(sparsp_pipeline* pipeline, const char* const* options,
                                            const sparsp_image* first_frame,
                                            const sparsp_callbacks* callbacks);
SPARSP_EXPORT sparsp_status sparsp_generate_from(sparsp_pipeline* pipeline,
                                                 const char* const* options,
                                                 const sparsp_inputs* inputs,
                                                 const sparsp_callbacks* callbacks);
/* Does no work. The report then has the predicted seconds, the warnings and the whole request. */
SPARSP_EXPORT sparsp_status sparsp_predict(sparsp_pipeline* pipeline, const char* const* options,
                                           const sparsp_inputs* inputs);
SPARSP_EXPORT sparsp_status sparsp_decode(sparsp_pipeline* pipeline, const char* latents_file,
                                          const sparsp_callbacks* callbacks);
/* What the latest of those measured, as JSON. It lasts until the next. Empty if that failed. */
SPARSP_EXPORT const char* sparsp_report(const sparsp_pipeline* pipeline);

/* The model's name, family, images and defaults, as JSON. It lasts as long as the pipeline. */
SPARSP_EXPORT const char* sparsp_model_info(const sparsp_pipeline* pipeline);

/* The transformer alone. sparsp/transformer_pass.hpp describes the fields. */

typedef struct sparsp_pass sparsp_pass;

typedef struct sparsp_weight {
  const char* name;
  const char* type;
  const int64_t* shape;
  size_t dimensions;
  const void* data;
  size_t bytes;
} sparsp_weight;

typedef struct sparsp_weights {
  size_t size;
  const char* file;
  const sparsp_weight* tensors;
  size_t count;
  const char* config;
  double strength;
} sparsp_weights;

typedef struct sparsp_pass_tensors {
  size_t size;
  int32_t batch, frames, rows, columns, text_tokens, image_tokens, step, steps, card;
  const float* latents;
  const float* timesteps;
  const float* text;
  const float* image;
  float* prediction;
  void* stream;
  int32_t audio_steps;
  float audio_timestep;
  const float* audio;
  float* audio_prediction;
  const float* first_keyframe;
  const float* last_keyframe;
  const uint8_t* shows_picture;
} sparsp_pass_tensors;

/* `loras` is null, or a list that ends with a null pointer. */
SPARSP_EXPORT sparsp_status sparsp_pass_open(const sparsp_weights* transformer,
                                             const sparsp_weights* const* loras,
                                             const char* const* options, sparsp_pass** pass);
SPARSP_EXPORT void sparsp_pass_close(sparsp_pass* pass);
/* Of `callbacks`, which may be null, only should_cancel is called. */
SPARSP_EXPORT sparsp_status sparsp_pass_run(sparsp_pass* pass, const sparsp_pass_tensors* tensors,
                                            const sparsp_callbacks* callbacks);
SPARSP_EXPORT sparsp_status sparsp_pass_unload(sparsp_pass* pass);

/* Planning, and attention on the caller's tensors */

typedef struct sparsp_mask sparsp_mask;
typedef struct sparsp_attention sparsp_attention;

/* `kept` is [heads][query block][key block], and not 0 where attention is computed. One head
 * serves any number of heads. */
SPARSP_EXPORT sparsp_status sparsp_mask_open(int heads, int blocks, const uint8_t* kept,
                                             sparsp_mask** mask);
SPARSP_EXPORT void sparsp_mask_close(sparsp_mask* mask);

/* Gives each block's rank in `home`, and what a call would then move and take. It needs no device.
 * The last two may be null. */
SPARSP_EXPORT sparsp_status sparsp_plan(const sparsp_mask* mask, const char* const* options,
                                        int32_t* home, uint64_t* bytes_moved,
                                        double* predicted_seconds);

/* As RankTensors in sparsp/attention.hpp. */
typedef struct sparsp_tensors {
  const void* queries;
  const void* keys;
  const void* values;
  void* output;
  void* stream;
} sparsp_tensors;

/* Both arrays have an entry for each block: its tokens, and the rank that holds it. */
SPARSP_EXPORT sparsp_status sparsp_attention_open(int blocks, const int32_t* block_lengths,
                                                  const int32_t* home, const char* const* options,
                                                  sparsp_attention** attention);
SPARSP_EXPORT void sparsp_attention_close(sparsp_attention* attention);
/* The CUDA index of one of this process's ranks; -1 on the CPU, or if there is no such rank. */
SPARSP_EXPORT int sparsp_attention_card(const sparsp_attention* attention, int rank);
/* As ShardedAttention::plan(). */
SPARSP_EXPORT sparsp_status sparsp_attention_plan(sparsp_attention* attention,
                                                  const sparsp_mask* mask);
/* As ShardedAttention::run(). With the option "sparsity", `mask` may be null. */
SPARSP_EXPORT sparsp_status sparsp_attention_run(sparsp_attention* attention,
                                                 const sparsp_mask* mask,
                                                 const sparsp_tensors* tensors, int ranks);

#ifdef __cplusplus
}
#endif
