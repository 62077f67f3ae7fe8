#include "pipeline/places.hpp"

#include "models/digests.hpp"
#include "platform/environment.hpp"
#include "platform/pending_file.hpp"

namespace sparsp {
namespace {

std::filesystem::path places_file(const std::string& key) {
  return state_folder() / "sparsp" / "places" /
         (std::filesystem::path(key).filename().string() + ".json");
}

}  // namespace

std::string remember_places(const Json& places) {
  const std::string text = places.dump();
  std::string key = digest_of({text});
  if (!recall_places(key).empty()) return key;
  try {
    create_directories(places_file(key).parent_path());
    PendingFile file(places_file(key));
    file.write(text);
    file.commit();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the latents matter more
  }
  return key;
}

Json recall_places(const std::string& key) {
  try {
    return read_json(places_file(key));
  } catch (const InvalidArgument&) {
    return Json::object();
  }
}

}  // namespace sparsp
