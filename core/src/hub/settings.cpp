#include "hub/settings.hpp"

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "platform/environment.hpp"
#include "support/strings.hpp"
#include "text/unicode.hpp"

namespace sparsp::hub {
namespace {

std::string first_set(std::initializer_list<const char*> names, const std::string& fallback) {
  for (const char* name : names) {
    std::string value = read_variable(name).value_or("");
    if (remove_prefix(value, "~/")) return home_folder() / value;
    if (!value.empty()) return value;
  }
  return fallback;
}

bool is_true(const std::string& value) { return has_match(value, "(?i)^(1|on|yes|true)$"); }

}  // namespace

Settings::Settings()
    : endpoint(first_set({"HF_ENDPOINT"}, "https://huggingface.co")),
      token(first_set({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}, "")),
      withholds_token(is_true(first_set({"HF_HUB_DISABLE_IMPLICIT_TOKEN"}, ""))),
      is_offline(is_true(first_set({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}, ""))),
      timeout_seconds(
          std::clamp(parse_number<long>(first_set({"HF_HUB_DOWNLOAD_TIMEOUT"}, "")).value_or(30),
                     1L, 86400L)) {
  remove_suffix(endpoint, "/");
  const std::string home = first_set({"HF_HOME"}, cache_folder() / "huggingface");
  cache = first_set({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home + "/hub");
  if (token.empty()) std::ifstream(first_set({"HF_TOKEN_PATH"}, home + "/token")) >> token;
  std::erase_if(token, [](char c) { return c <= ' '; });
  if (withholds_token) token.clear();
}

std::optional<Id> Id::parse(const std::string& text) {
  Id id{.file = text};
  if (const std::size_t at = text.rfind('@'); at != std::string::npos) {
    id.revision = text.substr(at + 1);
    id.file.resize(at);
  }
  // The hub's own rules for the names of an owner and of a repository.
  const std::string name = "[A-Za-z0-9_]([A-Za-z0-9_.-]{0,94}[A-Za-z0-9_])?";
  const std::vector<std::string> start =
      split_at_matches(id.file, "^" + name + "/" + name + R"((?=/|\z))", false);
  if (start.empty() || has_match(start[0], R"(--|\.\.|\.git\z)") || !is_plain_path(id.file) ||
      !is_plain_path(id.revision))
    return std::nullopt;
  id.repository = start[0];
  id.file.erase(0, id.repository.size() + 1);
  return id;
}

std::string Id::folder() const { return "models--" + replace_all(repository, "/", "--"); }

bool is_plain_path(std::string_view path) {
  const auto is_name = [](const std::string& part) {
    return !part.empty() && part != "." && part != "..";
  };
  return !path.empty() && path.find('\0') == std::string_view::npos &&
         std::ranges::all_of(split(path, '/'), is_name);
}

bool is_hash(std::string_view text, std::size_t digits) {
  return text.size() == digits &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace sparsp::hub
