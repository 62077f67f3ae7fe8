#include "models/sequence.hpp"

#include <algorithm>
#include <stdexcept>

namespace sparsp {

Sequence::Place Sequence::place_of(int token) const {
  std::size_t input = 0;
  std::size_t output = 0;
  for (const TokenStream& stream : streams) {
    const int tokens = volume_of(stream.grid);
    const auto before = static_cast<std::size_t>(std::min(token, tokens));
    input += before * stream.input_width;
    output += before * stream.output_width;
    if (token < tokens) return {stream, token, input, output};
    token -= tokens;
  }
  throw std::logic_error("a token lies past the last stream");
}

std::size_t Sequence::output_size() const {
  std::size_t size = 0;
  for (const TokenStream& stream : streams)
    size += std::size_t(volume_of(stream.grid)) * stream.output_width;
  return size;
}

int Sequence::timestep_count() const {
  int last = 0;
  for (const TokenStream& stream : streams) {
    for (const int timestep : stream.timesteps) last = std::max(last, timestep);
  }
  return last + 1;
}

Axes Sequence::extent() const {
  Axes extent{};
  for (const TokenStream& stream : streams) {
    if (!stream.origin) continue;
    const Axes& origin = *stream.origin;
    for (int axis = 0; axis < 3; ++axis)
      extent[axis] = std::max(extent[axis], origin[axis] + stream.grid[axis]);
  }
  return extent;
}

std::int64_t RankTokens::first_row_of(StreamKind kind) const {
  const auto is_of_kind = [&](int token) {
    return token >= 0 && sequence.place_of(token).stream.kind == kind;
  };
  return std::ranges::find_if(tokens, is_of_kind) - tokens.begin();
}

std::optional<Axes> RankTokens::position_of(int token) const {
  if (token < 0) return std::nullopt;
  const Sequence::Place place = sequence.place_of(token);
  std::optional<Axes> position = place.stream.origin;
  if (!position) return std::nullopt;
  const Axes within = coordinates_of(place.index, place.stream.grid);
  std::ranges::transform(*position, within, position->begin(), std::plus());
  return position;
}

int RankTokens::timestep_of(int token) const {
  if (token < 0) return 0;
  const Sequence::Place place = sequence.place_of(token);
  const TokenStream& stream = place.stream;
  return stream.timesteps.empty() ? 0
                                  : stream.timesteps[coordinates_of(place.index, stream.grid)[0]];
}

}  // namespace sparsp
