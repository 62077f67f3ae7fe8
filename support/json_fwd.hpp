#pragma once

#include <nlohmann/json_fwd.hpp>

namespace sparsp {

template <typename Value, typename Sfinae>
struct CheckedSerializer;

/// For reading what others wrote. The library's own type casts any number to any integer unchecked.
using Json = nlohmann::basic_json<std::map, std::vector, std::string, bool, std::int64_t,
                                  std::uint64_t, double, std::allocator, CheckedSerializer>;

}  // namespace sparsp
