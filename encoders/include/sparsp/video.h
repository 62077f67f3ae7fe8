#pragma once

/* The C API of SparSP::encoders, in the manner of sparsp/sparsp.h. */

#include "sparsp/sparsp.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sparsp_video sparsp_video;

/* The extension picks the format, as for VideoWriter in sparsp/video.hpp. */
SPARSP_EXPORT sparsp_status sparsp_video_open(const char* path, int width, int height, int fps,
                                              sparsp_video** video);
/* With the options codec, crf, overwrite, sample-rate and comment, which a report's request can be.
 */
SPARSP_EXPORT sparsp_status sparsp_video_open_with(const char* path, int width, int height, int fps,
                                                   const char* const* options,
                                                   sparsp_video** video);
SPARSP_EXPORT sparsp_status sparsp_video_write(sparsp_video* video, const sparsp_image* frame);
/* Once, with all of the sound, for a video that was opened with a sample-rate. */
SPARSP_EXPORT sparsp_status sparsp_video_write_sound(sparsp_video* video, const float* left,
                                                     const float* right, size_t samples);
/* Makes the file appear. A different clip of that name is first moved aside, as from a.mp4 to
 * a.1.mp4. Closing without this leaves nothing behind. */
SPARSP_EXPORT sparsp_status sparsp_video_finish(sparsp_video* video);
SPARSP_EXPORT void sparsp_video_close(sparsp_video* video);

/* Any function may be null. Each returns 0 to go on, and anything else to cancel. The first two are
 * called one at a time, on any thread. */
typedef struct sparsp_job_callbacks {
  size_t size; /* sizeof(sparsp_job_callbacks), so that later versions can add to it. */
  void* user;
  int (*on_progress)(void* user, int index, sparsp_stage stage, int done, int total);
  int (*on_end)(void* user, const char* result_json);
  int (*should_cancel)(void* user);
} sparsp_job_callbacks;

/* Makes one video file or a batch, from the options of `sparsp generate`. A job that fails does not
 * stop the rest; the status and the last error are then the first failure's. `callbacks` may be
 * null. */
SPARSP_EXPORT sparsp_status sparsp_make_videos(const char* const* options,
                                               const sparsp_job_callbacks* callbacks);

#ifdef __cplusplus
}
#endif
