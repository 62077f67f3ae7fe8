#pragma once

#include <vector>

#include "hub/settings.hpp"

namespace sparsp::hub {

/// The id's folder or file in the cache, however little the folder holds.
[[nodiscard]] std::optional<std::filesystem::path> find_in_cache(const Settings& settings,
                                                                 const Id& id);

/// What a cached model lacks, going by its own indices. Any client may have left it half full.
[[nodiscard]] std::vector<std::string> missing_from(const std::filesystem::path& snapshot);

}  // namespace sparsp::hub
