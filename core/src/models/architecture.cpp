#include "models/architecture.hpp"

#include "support/require.hpp"

namespace sparsp {

void TransformerSizes::check(const std::string& origin) const {
  require(head_size == 64 || head_size == 128,
          "\"attention_head_dim\" in {} is {}; the attention kernels take 64 or 128", origin,
          head_size);
}

Sequence Architecture::sequence_for(const Axes& grid, int text_tokens,
                                    const std::vector<int>& clean_frames) const {
  TokenStream video{.grid = grid,
                    .origin = Axes{},
                    .timesteps = std::vector<int>(grid[0]),
                    .input_width = volume_of(latents.patch) * input_channels,
                    .output_width = latents.token_values()};
  for (const int frame : clean_frames) video.timesteps.at(frame) = 1;
  Sequence sequence{{video}};
  if (text_tokens > 0) sequence.streams.push_back({StreamKind::text, {1, 1, text_tokens}});
  return sequence;
}

}  // namespace sparsp
