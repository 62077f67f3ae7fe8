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
SPARSP_EXPORT sparsp_status sparsp_video_write(sparsp_video* video, const sparsp_image* frame);
/* Makes the file appear. A different clip of that name is first moved aside, as from a.mp4 to
 * a.1.mp4. Closing without this leaves nothing behind. */
SPARSP_EXPORT sparsp_status sparsp_video_finish(sparsp_video* video);
SPARSP_EXPORT void sparsp_video_close(sparsp_video* video);

#ifdef __cplusplus
}
#endif
