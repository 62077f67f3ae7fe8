#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "sparsp/errors.hpp"
#include "sparsp/links.hpp"
#include "sparsp/request.hpp"

// How the command line and JSON spell the library's enumerations.

namespace sparsp {

template <typename Value>
using Names = std::vector<std::pair<std::string, Value>>;

inline Names<Strategy> names_like(Strategy /*any*/) {
  return {{"auto", Strategy::automatic},
          {"sparsp", Strategy::sparsp},
          {"ulysses", Strategy::ulysses},
          {"ring", Strategy::ring},
          {"gather", Strategy::gather}};
}

inline Names<Precision> names_like(Precision /*any*/) {
  return {{"auto", Precision::automatic},
          {"fp32", Precision::fp32},
          {"bf16", Precision::bf16},
          {"int8", Precision::int8}};
}

inline Names<TransportKind> names_like(TransportKind /*any*/) {
  return {{"auto", TransportKind::automatic},
          {"staged", TransportKind::staged},
          {"peer", TransportKind::peer},
          {"nccl", TransportKind::nccl}};
}

inline Names<PeerAccess> names_like(PeerAccess /*any*/) {
  return {{"refused", PeerAccess::refused},
          {"corrupt", PeerAccess::corrupt},
          {"works", PeerAccess::works}};
}

inline Names<Sampler> names_like(Sampler /*any*/) {
  return {{"unipc", Sampler::unipc},
          {"euler", Sampler::euler},
          {"euler-even", Sampler::euler_even},
          {"ddim", Sampler::ddim},
          {"uni_pc", Sampler::uni_pc},
          {"dpmpp_2m", Sampler::dpmpp_2m},
          {"res_multistep", Sampler::res_multistep},
          {"lcm", Sampler::lcm}};
}

inline Names<Scheduler> names_like(Scheduler /*any*/) {
  return {{"simple", Scheduler::simple}, {"beta", Scheduler::beta}};
}

inline Names<Convention> names_like(Convention /*any*/) {
  return {{"diffusers", Convention::diffusers}, {"comfyui", Convention::comfyui}};
}

inline Names<Preset> names_like(Preset /*any*/) {
  return {{"none", Preset::none}, {"distilled", Preset::distilled}, {"comfyui", Preset::comfyui}};
}

inline Names<Speed> names_like(Speed /*any*/) {
  return {{"exact", Speed::exact}, {"balanced", Speed::balanced}, {"fast", Speed::fast}};
}

/// `Value` is one of the enumerations above.
template <typename Value>
std::optional<Value> value_named(std::string_view name) {
  for (const auto& [known, value] : names_like(Value())) {
    if (known == name) return value;
  }
  return std::nullopt;
}

template <typename Value>
std::string name_of(Value value) {
  const Names<Value> names = names_like(value);
  const auto found = std::ranges::find(names, value, &Names<Value>::value_type::second);
  if (found == names.end()) throw InvalidArgument("an enumeration has a value without a name");
  return found->first;
}

}  // namespace sparsp
