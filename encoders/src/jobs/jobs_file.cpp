#include "jobs_file.hpp"

#include <fmt/format.h>

#include <iostream>
#include <sstream>

#include "platform/mapped_file.hpp"
#include "support/json.hpp"
#include "support/strings.hpp"
#include "support/units.hpp"

namespace sparsp {
namespace {

std::string read_users_text(const std::filesystem::path& path, std::size_t most_bytes,
                            const char* purpose) {
  const auto checked = [&](std::string_view text) {
    require(text.size() <= most_bytes, "{} has {}, which is far over the limit for {}",
            path.string(), format_bytes(text.size()), purpose);
    if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
    require(is_utf8_text(text), "{} is not in UTF-8; save it as that", path.string());
    return std::string(text);
  };
  if (path != "-") return checked(MappedFile(path).contents());
  std::string text(most_bytes + 1, '\0');
  text.resize(std::cin.read(text.data(), std::ssize(text)).gcount());
  return checked(text);
}

OptionValues options_in(const Json& job, const std::string& origin) {
  require(job.is_object(), "{} must be an object of options, not {}", origin, job.type_name());
  OptionValues values;
  for (const auto& [key, value] : job.get_ref<const Json::object_t&>()) {
    const std::string name = replace_all(key, "_", "-");
    std::vector<std::string> texts;
    for (const Json& one : value) {
      require(!value.is_object() && one.is_primitive(),
              "\"{}\" in {} must be a text, a number or a list of them", key, origin);
      texts.push_back(one.is_string() ? one.get<std::string>() : one.dump());
    }
    if (name == "sigmas" && !texts.empty()) texts = {fmt::to_string(fmt::join(texts, ","))};
    if (!texts.empty()) values[name] = texts;
  }
  return values;
}

}  // namespace

std::vector<OptionValues> read_jobs_file(const std::filesystem::path& path) {
  constexpr std::size_t kLargestFile = 16U << 20U;
  std::istringstream text(read_users_text(path, kLargestFile, "a file of jobs"));
  std::vector<OptionValues> jobs;
  const auto origin = [&] { return fmt::format("job {} of {}", jobs.size() + 1, path.string()); };
  const auto add = [&](const Json& job) { jobs.push_back(options_in(job, origin())); };
  while (!(text >> std::ws).eof()) {
    Json value;
    interpret_json(text.peek() == '[' ? path.string() : origin(), [&] { text >> value; });
    value.is_array() ? void(std::ranges::for_each(value, add)) : add(value);
  }
  require(!jobs.empty(), "{} lists no jobs", path.string());
  return jobs;
}

std::string read_prompt_file(const std::filesystem::path& path) {
  constexpr std::size_t kLargestFile = 1U << 20U;
  const std::string text = read_users_text(path, kLargestFile, "a prompt");
  return replace_all(replace_all(text.substr(0, text.find_last_not_of("\r\n") + 1), "\r\n", "\n"),
                     "\r", "\n");
}

}  // namespace sparsp
