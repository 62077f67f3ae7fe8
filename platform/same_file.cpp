#include "platform/same_file.hpp"

#include <set>

#include "support/require.hpp"

namespace sparsp {
namespace {

namespace fs = std::filesystem;

/// Where a write would go, even through a link to a file that is not there yet.
fs::path destination_of(fs::path path) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  path = fs::absolute(path, error);
  for (int links = 0; links < kMostLinks && fs::is_symlink(path, error); ++links)
    path = path.parent_path() / fs::read_symlink(path, error);
  const fs::path whole = fs::weakly_canonical(path, error);
  return error ? path : whole;
}

}  // namespace

bool is_same_file(const fs::path& first, const fs::path& second) {
  std::error_code error;
  return !first.empty() && !second.empty() &&
         (fs::equivalent(first, second, error) || destination_of(first) == destination_of(second));
}

void require_apart(const std::vector<fs::path>& outputs, const std::vector<fs::path>& inputs) {
  std::set<fs::path> seen;
  for (const fs::path& output : outputs) {
    if (output.empty()) continue;
    require(seen.insert(destination_of(output)).second,
            "{} is named for two purposes; give each file its own name", output.string());
    for (const fs::path& input : inputs) {
      std::error_code error;
      require(!fs::equivalent(output, input, error),
              "{} is named for two purposes: writing it would replace the input {}",
              output.string(), input.string());
    }
  }
}

}  // namespace sparsp
