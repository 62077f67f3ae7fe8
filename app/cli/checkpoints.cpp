#include "checkpoints.hpp"

#include <fmt/core.h>

#include "console.hpp"
#include "sparsp/saved_run.hpp"

namespace sparsp::cli {
namespace {

std::string as_argument(const std::filesystem::path& file) {
  return quoted_for_shell(file.string().starts_with('-') ? "./" + file.string() : file.string());
}

}  // namespace

bool take_saved_run(const std::filesystem::path& file, VideoOptions& options) {
  const std::optional<SavedRun> run = read_saved_run(file);
  if (!run) return false;
  std::error_code error;
  // The demo model's place changes with the installation.
  if (std::filesystem::exists(run->model, error) ||
      run->model.filename() != demo_model().filename())
    options.model = run->model;
  options.files = run->files;
  options.request = run->request;
  options.hardware.precision = run->precision;
  return true;
}

RunCheckpoint::RunCheckpoint(const GenerateOptions& options)
    : ends_with_latents_(options.ends_with_latents()),
      output_(ends_with_latents_ ? options.request.latents_file : options.output),
      file_(options.request.checkpoint_file) {
  const std::filesystem::path& given = options.request.checkpoint_file;
  constexpr int kMostEarlierRuns = 1000;
  std::error_code error;
  for (int number = 1; number <= kMostEarlierRuns && !is_ours_ && !output_.empty(); ++number) {
    const std::filesystem::path name = usual_name(number);
    is_ours_ = given.empty()
                   ? !exists(symlink_status(name, error))
                   : absolute(given).lexically_normal() == absolute(name).lexically_normal();
    if (given.empty()) (is_ours_ ? file_ : earlier_) = name;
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
  const std::string arguments =
      fmt::format("{} {} {}", as_argument(file_), ends_with_latents_ ? "--save-latents" : "-o",
                  as_argument(output_));
  if (run->request.steps == run->steps_done && !ends_with_latents_)
    throw Resumable(
        fmt::format("the latents are saved in {}; make the video with: sparsp decode {}",
                    file_.string(), arguments));
  throw Resumable(fmt::format("{} of {} steps are saved; go on with: sparsp generate --resume {}",
                              run->steps_done, run->request.steps.value_or(0), arguments));
}

}  // namespace sparsp::cli
