#pragma once

#include "models/video_model.hpp"

// What a request's start image, last image and source video decide.

namespace sparsp {

/// Fills in the sides and the length that follow from them.
void follow_pictures(const Request& defaults, const Architecture& model,
                     CompletedRequest& completed);

/// Crops the request's images to the video's aspect, with a note. Throws InvalidArgument unless
/// they are those that the model takes.
[[nodiscard]] Conditions settle_conditions(const VideoModel& model, const Axes& grid,
                                           CompletedRequest& completed);

}  // namespace sparsp
