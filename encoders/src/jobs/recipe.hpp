#pragma once

#include "sparsp/jobs.hpp"

// The request in a video's comment, as a way to make that video again.

namespace sparsp {

/// Adds what of the settings only shapes the file.
[[nodiscard]] std::string comment_for(const RunSettings& settings, const std::string& request_json);

/// Notes on this computer where the files lie that the comment knows by their digests.
void remember_files(const std::string& comment, const RunSettings& settings, const ModelInfo& model,
                    const CompletedRequest& completed);

/// The job that makes the video again, but for what `given` will replace.
[[nodiscard]] Job job_to_repeat(const std::filesystem::path& video, const OptionValues& given);
/// The settings for going on from the video, if it has any: only the prompts where `given` names
/// a model.
[[nodiscard]] std::optional<Job> job_to_extend(const std::filesystem::path& video,
                                               const OptionValues& given);

}  // namespace sparsp
