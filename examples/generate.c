/* Makes a video with the built-in demo model: generate-c OUTPUT */

#include <sparsp/video.h>
#include <stdio.h>

static int write_frame(void* video, const sparsp_frame* frame) {
  if (sparsp_video_write(video, &frame->image) == SPARSP_OK) return 0;
  fprintf(stderr, "%s\n", sparsp_last_error());
  return 1;
}

int main(int argc, char** argv) {
  const char* const request[] = {"prompt=a red circle moving left", "width=192", "height=192",
                                 "frames=17", NULL};
  sparsp_pipeline* pipeline = NULL;
  sparsp_video* video = NULL;

  sparsp_status status = sparsp_pipeline_open(NULL, NULL, &pipeline);
  if (status == SPARSP_OK)
    status = sparsp_video_open(argc > 1 ? argv[1] : "circle.y4m", 192, 192, 16, &video);
  const sparsp_callbacks callbacks = {
      .size = sizeof callbacks, .user = video, .on_frame = write_frame};
  if (status == SPARSP_OK) status = sparsp_generate(pipeline, request, NULL, &callbacks);
  if (status == SPARSP_OK) status = sparsp_video_finish(video);
  if (status != SPARSP_OK) fprintf(stderr, "%s\n", sparsp_last_error());

  sparsp_video_close(video);
  sparsp_pipeline_close(pipeline);
  return (int)status;
}
