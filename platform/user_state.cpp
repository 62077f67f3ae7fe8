#include "platform/user_state.hpp"

#include "platform/environment.hpp"
#include "platform/pending_file.hpp"

namespace sparsp {
namespace {

std::filesystem::path state_file(const std::string& key) {
  return state_folder() / "sparsp" / "places" /
         (std::filesystem::path(key).filename().string() + ".json");
}

}  // namespace

void remember(const std::string& key, const Json& value) {
  if (recall(key) == value) return;
  try {
    create_directories(state_file(key).parent_path());
    PendingFile file(state_file(key));
    file.write(value.dump());
    file.commit();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the video matters more
  }
}

Json recall(const std::string& key) {
  try {
    return read_json(state_file(key));
  } catch (const InvalidArgument&) {
    return Json::object();
  }
}

}  // namespace sparsp
