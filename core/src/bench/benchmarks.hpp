#pragma once

#include "sparsp/bench.hpp"

namespace sparsp {

/// The attention kernel alone, on one rank.
[[nodiscard]] BenchResult bench_kernel(const BenchSetup& setup);

/// The transport alone, on the copies of a real plan, beside plain copies over the same links.
[[nodiscard]] BenchResult bench_transfer(const BenchSetup& setup);
/// One layer's attention under each strategy, beside the floor that no schedule can pass.
[[nodiscard]] BenchResult bench_attention(const BenchSetup& setup);
/// One transformer pass under each strategy, and what making its masks costs.
[[nodiscard]] BenchResult bench_routing(const BenchSetup& setup);
[[nodiscard]] BenchResult bench_step(const BenchSetup& setup);

/// The VAE's decoder, from latents to 8-bit frames in host memory; Wan's with a band for each rank.
/// The bands of one card take turns on all of it.
[[nodiscard]] BenchResult bench_decode(const BenchSetup& setup);

}  // namespace sparsp
