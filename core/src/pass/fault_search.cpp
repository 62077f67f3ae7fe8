#include "pass/fault_search.hpp"

#include <fmt/core.h>

#include "support/numbers.hpp"

namespace sparsp {
namespace {

enum LayerPart : std::uint8_t { kInput, kQueries, kKeys, kValues, kAttention, kRest };
constexpr std::array kLayerParts{"the input",  "the queries",   "the keys",
                                 "the values", "the attention", "the part after the attention"};

}  // namespace

LayerWork FaultSearch::watched(LayerWork work, int pass, int layer) const {
  const int first = (pass * layers_ + layer) * count_of(kLayerParts);
  const auto look = [this, first](const Matrix& values, LayerPart part) {
    watch_.look_at(values, first + part);
  };
  const auto looking_at = [look](std::function<HeadRows(Rows)> project, LayerPart part) {
    return [look, project = std::move(project), part](Rows rows) {
      const HeadRows result = project(rows);
      look(result.rows, part);
      return result;
    };
  };
  if (layer == 0) look(work.state, kInput);
  work.queries = looking_at(work.queries, kQueries);
  work.keys = looking_at(work.keys, kKeys);
  work.values = [look, project = work.values](Rows rows, std::int64_t column, std::int64_t count) {
    const Matrix result = project(rows, column, count);
    look(result, kValues);
    return result;
  };
  work.finish = [look, finish = work.finish, output = work.output, state = work.state](Rows rows) {
    look(rows.of(output), kAttention);
    finish(rows);
    look(rows.of(state), kRest);
  };
  return work;
}

std::string FaultSearch::describe(int place, int layers) {
  const int layer = place / count_of(kLayerParts);
  return fmt::format("{} of layer {}{}", kLayerParts.at(place % kLayerParts.size()), layer % layers,
                     layer < layers ? "" : " with the negative prompt");
}

}  // namespace sparsp
