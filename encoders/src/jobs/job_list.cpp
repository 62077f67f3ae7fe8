#include <random>
#include <utility>

#include "jobs_file.hpp"
#include "recipe.hpp"
#include "support/strings.hpp"

namespace sparsp {
namespace {

using Texts = std::vector<std::string>;

constexpr std::size_t kMostJobs = 10'000;

void require_few(std::uint64_t jobs) {
  require(jobs <= kMostJobs, "a batch takes up to {} videos", kMostJobs);
}

/// Each once, in their order.
Texts take(OptionValues& values, const std::string& name) {
  Texts texts;
  for (const std::string& text : values[name]) {
    if (std::ranges::count(texts, text) == 0) texts.push_back(text);
  }
  values.erase(name);
  return texts;
}

void add_seeds(const std::string& item, Texts& seeds) {
  const auto number = [&](std::string_view text) {
    const auto value = parse_number<std::uint64_t>(text);
    if (!value)
      reject("seed is \"{}\"; it must be a whole number from 0 up, a range such as 1-8, or random",
             item);
    return *value;
  };
  if (item == "-1" || item == "random" || item.starts_with("random:")) {
    const std::uint64_t count =
        item.starts_with("random:") ? number(item.substr(item.find(':') + 1)) : 1;
    require_few(count);
    std::random_device source;  // 32 bits are all that PyTorch's generator reads
    for (std::uint64_t i = 0; i < count; ++i) seeds.push_back(std::to_string(source()));
    return;
  }
  const std::string range = replace_all(item, "..", "-");
  const std::size_t dash = range.find('-');
  const std::uint64_t first = number(range.substr(0, dash));
  const std::uint64_t last = dash == std::string::npos ? first : number(range.substr(dash + 1));
  require(first <= last, "seed is \"{}\"; a range must rise", item);
  require_few(last - first);
  for (std::uint64_t i = 0; i <= last - first; ++i) seeds.push_back(std::to_string(first + i));
}

Texts take_seeds(OptionValues& values) {
  OptionValues all;
  for (const std::string& list : take(values, "seed")) {
    const std::size_t before = all["seed"].size();
    for (const std::string& item : split(replace_all(list, " ", ""), ',')) {
      add_seeds(item, all["seed"]);
      require_few(all["seed"].size());
    }
    require(all["seed"].size() > before, "seed is \"{}\", which names no seed", list);
  }
  return take(all, "seed");
}

/// What follows from an option gives way first, so that it can be given too.
void change(RunSettings& settings, const OptionValues& values) {
  const auto set = [](RunSettings& target, const Option& option, const Texts& texts) {
    option.reset(target);
    for (const std::string& text : texts) option.set(target, text);
  };
  const RunSettings before = settings;
  for (const auto& [name, texts] : values) {
    const Option* option = find_option(name);
    if (option == nullptr) reject("there is no option \"{}\"", name);
    RunSettings changed;
    set(changed, *option, texts);
    if (option->effect != Option::Effect::none && option->get(changed) == option->get(before))
      continue;
    for (const std::string& other : split(option->supersedes, ' '))
      find_option(other)->reset(settings);
  }
  for (const auto& [name, texts] : values) set(settings, *find_option(name), texts);
}

/// Nothing if the options alone must describe the video.
std::optional<Job> stored_job(OptionValues& values, const RunSettings& base) {
  const bool is_resumed = base.request.steps.has_value();
  if (const Texts from = take(values, "from"); !from.empty()) {
    require(base.request.checkpoint_file.empty(), "give either --from or --resume");
    return job_to_repeat(from[0], values);
  }
  if (is_resumed) return Job{base};
  std::optional<Job> job =
      values.contains("extend") ? job_to_extend(values["extend"][0], values) : std::nullopt;
  if (job) job->request.checkpoint_file = base.request.checkpoint_file;
  return job;
}

void add_jobs(OptionValues values, const RunSettings& base, std::vector<Job>& jobs) {
  for (const char* name : {"output", "from", "extend", "video", "last-image"}) {
    if (const Texts texts = take(values, name); !texts.empty()) values[name] = texts;
    require(!values.contains(name) || values[name].size() == 1,
            "{} is given more than once; list such videos in a file for --jobs", name);
  }
  require(!values.contains("image") || !values.contains("extend"),
          "give either --image or --extend");
  const std::optional<Job> stored = stored_job(values, base);
  Job first = stored.value_or(Job{base});
  Texts prompts = take(values, "prompt");
  for (const std::string& file : take(values, "prompt-file")) {
    prompts.push_back(read_prompt_file(file));
    if (file != "-") first.sources.push_back({"prompt", file});
  }
  require(stored || !prompts.empty(), "say what the video shows with --prompt");
  const std::array<std::pair<const char*, Texts>, 3> axes{
      {{"prompt", prompts}, {"image", take(values, "image")}, {"seed", take_seeds(values)}}};
  change(first, values);

  std::vector<Job> all{first};
  for (const auto& [name, texts] : axes) {
    if (texts.empty()) continue;
    require_few(jobs.size() + all.size() * texts.size());
    for (const Job& job : std::exchange(all, {})) {
      for (const std::string& text : texts) find_option(name)->set(all.emplace_back(job), text);
    }
  }
  for (Job& job : all) {
    job.index = static_cast<int>(jobs.size()) + 1;
    job.output = job.named(job.output);
    job.request.latents_file = job.named(job.request.latents_file);
    jobs.push_back(std::move(job));
  }
}

}  // namespace

std::vector<Job> list_jobs(const OptionValues& options, const RunSettings& base) {
  OptionValues shared = options;
  const Texts files = take(shared, "jobs");
  std::vector<Job> jobs;
  if (files.empty()) add_jobs(shared, base, jobs);
  for (const std::string& file : files) {
    int number = 0;
    for (OptionValues& own : read_jobs_file(file)) {
      const std::size_t first = jobs.size();
      const bool has_prompt = own.contains("prompt") || own.contains("prompt-file");
      for (const auto& entry : shared) {
        if (!has_prompt || !entry.first.starts_with("prompt")) own.insert(entry);
      }
      try {
        ++number;
        add_jobs(own, base, jobs);
      } catch (const InvalidArgument& error) {
        reject("job {} of {}: {}", number, file, error.what());
      }
      for (Job& job : std::span(jobs).subspan(first)) job.sources.push_back({"jobs", file});
    }
  }
  return jobs;
}

}  // namespace sparsp
