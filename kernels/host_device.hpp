#pragma once

// Marks the few functions that the host and the cards share.
#ifdef __CUDACC__
#define SPARSP_HOST_DEVICE __host__ __device__
#else
#define SPARSP_HOST_DEVICE
#endif
