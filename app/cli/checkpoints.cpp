#include "checkpoints.hpp"

#include <fmt/format.h>

#include "console.hpp"
#include "sparsp/saved_run.hpp"
#include "support/require.hpp"

namespace sparsp::cli {
namespace {

std::string as_argument(const std::filesystem::path& file) {
  return quoted_for_shell(file.string().starts_with('-') ? "./" + file.string() : file.string());
}

}  // namespace

bool take_saved_run(const std::filesystem::path& file, RunSettings& options) {
  const std::optional<SavedRun> run = read_saved_run(file);
  if (!run) return false;
  options.model = run->model;
  options.files = run->files;
  options.request = run->request;
  options.hardware.precision = run->precision;
  return true;
}

RunCheckpoint::RunCheckpoint(const Job& job, const GenerateOptions& options)
    : options_(options), output_(result_file(job)), file_(job.request.checkpoint_file) {
  constexpr int kMostEarlierRuns = 1000;
  const bool is_given = !file_.empty();
  require(!is_given || options.dry_run || !claim_.emplace(file_).is_contested(),
          "{} is the checkpoint of a run that is still going on", file_.string());
  for (int number = 1; number <= kMostEarlierRuns && !is_ours_ && !output_.empty(); ++number) {
    const std::filesystem::path name = usual_name(number);
    std::error_code error;
    if (is_given) {
      is_ours_ = absolute(file_).lexically_normal() == absolute(name).lexically_normal();
    } else if (!claim_.emplace(name).is_contested()) {
      is_ours_ = !exists(symlink_status(name, error));
      (is_ours_ ? file_ : earlier_) = name;
    }
  }
}

std::filesystem::path RunCheckpoint::usual_name(int number) const {
  constexpr std::size_t kLongestStart = 230;  // of the 255 bytes that a name may have
  std::string name = output_.filename();
  if (name.size() > kLongestStart) {
    std::size_t end = kLongestStart;
    while (end > 0 && (static_cast<unsigned char>(name[end]) & 0xC0U) == 0x80U) --end;
    name.resize(end);
  }
  return output_.parent_path() /
         (name + (number > 1 ? fmt::format(".{}", number) : "") + ".checkpoint");
}

void RunCheckpoint::warn_of_earlier_run() const {
  if (earlier_.empty()) return;
  log_warning(fmt::format("this run starts afresh; --resume {} would go on with an earlier one",
                          as_argument(earlier_)));
}

void RunCheckpoint::remove_if_ours() const {
  std::error_code error;
  if (is_ours_) std::filesystem::remove(file_, error);
}

void RunCheckpoint::rethrow_with_advice() const {
  std::optional<SavedRun> run;
  try {
    run = read_saved_run(file_);
  } catch (const std::exception&) {
    run.reset();  // no step was done
  }
  if (!run) throw;
  std::string arguments = as_argument(file_);
  for (const auto* words : {&options_.video_arguments, &options_.other_arguments}) {
    for (const std::string& word : *words) arguments += " " + quoted_for_shell(word);
  }
  if (run->request.steps == run->steps_done && options_.other_arguments.empty())
    throw Resumable(
        fmt::format("the latents are saved in {}; make the video with: sparsp decode {}",
                    file_.string(), arguments));
  throw Resumable(fmt::format("{} of {} steps are saved; go on with: sparsp generate --resume {}",
                              run->steps_done, run->request.steps.value_or(0), arguments));
}

}  // namespace sparsp::cli
