#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>

namespace sparsp {

/// Memory that the system may page out to a nameless file in `folder`, which goes with it, even
/// after a crash. Throws std::system_error if the disk has no room.
[[nodiscard]] std::shared_ptr<std::byte> map_scratch_file(const std::filesystem::path& folder,
                                                          std::size_t bytes);

}  // namespace sparsp
