#include "sampling/unipc.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

namespace sparsp {
namespace {

/// The weights whose sum over the nodes' k-th powers is `moments[k]`, by Lagrange's polynomials.
std::vector<double> weights_for(const std::vector<double>& nodes, std::span<const double> moments) {
  std::vector<double> weights;
  for (const double& node : nodes) {
    std::vector<double> left(moments.begin(), moments.end());
    for (const double& other : nodes) {
      for (std::size_t k = 0; &other != &node && k + 1 < left.size(); ++k)
        left[k] = (left[k + 1] - other * left[k]) / (node - other);
    }
    weights.push_back(left[0]);
  }
  return weights;
}

}  // namespace

// Where two noise levels lie close, ComfyUI's weights are mostly fp32's rounding, which moves its
// latents by a percent. So they are rounded here where they are there.
double UniPc::rounded(double value) const {
  return is_comfyuis ? static_cast<float>(value) : value;
}

double UniPc::log_ratio(int step) const {
  const double sigma = sigmas[step];
  if (!is_comfyuis) return std::log((1 - sigma) / sigma);
  const double signal = rounded(std::log(rounded(1 / rounded(rounded(sigma * sigma) + 1))));
  const double noise = std::max(rounded(1 - rounded(std::exp(signal))), 0x1p-24);
  return rounded(signal - rounded(std::log(noise))) / 2;
}

UniPcUpdate UniPc::update(int step, bool is_correction) const {
  const auto signal = [&](int i) { return is_comfyuis ? 1 : 1.0 - sigmas[i]; };
  const double h = rounded(log_ratio(step + 1) - log_ratio(step));
  const double b = is_comfyuis ? -h : std::expm1(-h);
  // The order rises from 1 at the start, and falls to 1 at the end.
  const int earlier = std::min({order - 1, step - range.first, range.end - 1 - step});
  std::vector<double> nodes;
  for (int back = 1; back <= earlier; ++back)
    nodes.push_back((log_ratio(step - back) - log_ratio(step)) / h);
  if (is_correction) nodes.push_back(1);
  std::vector<double> moments;
  double phi = rounded(std::expm1(-h));
  for (int factorial = 1; moments.size() < nodes.size();
       factorial *= static_cast<int>(moments.size()) + 1) {
    phi = rounded(rounded(phi / -h) - rounded(1.0 / factorial));
    moments.push_back(phi * factorial / b);
  }
  const std::vector<double> weights =
      nodes.size() == 1 ? std::vector{0.5} : weights_for(nodes, moments);

  UniPcUpdate update{is_comfyuis ? std::exp(-h) : double{sigmas[step + 1]} / sigmas[step],
                     {-signal(step + 1) * std::expm1(-h)}};
  for (int i = 0; i < std::ssize(nodes); ++i) {
    const double weight = -signal(step + 1) * b * weights[i] / nodes[i];
    (i < earlier ? update.cleans.at(i + 1) : update.arrival) = weight;
    update.cleans[0] -= weight;
  }
  return update;
}

}  // namespace sparsp
