#pragma once

#include <string>
#include <string_view>

namespace sparsp {

/// What Wan's pipeline does to a prompt before tokenizing: ftfy's character fixes, HTML unescaping
/// and collapsing white space. Unlike ftfy, it does not repair text in a wrongly guessed encoding.
[[nodiscard]] std::string clean_prompt(std::string_view prompt);

}  // namespace sparsp
