#pragma once

#include "kernels/kernels.hpp"

namespace sparsp::kernels::cpu {

/// Runs on all of the calling thread's OpenMP threads.
void unpack(const Unpack& args);

}  // namespace sparsp::kernels::cpu
