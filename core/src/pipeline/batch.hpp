#pragma once

#include "pipeline/generator.hpp"
#include "sparsp/pipeline.hpp"

namespace sparsp {

/// As Pipeline::generate(), in one process.
void generate_batch(Generator& generator, std::span<const BatchItem> batch);

}  // namespace sparsp
