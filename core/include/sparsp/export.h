#pragma once

/* The libraries show only what has this mark. */
#define SPARSP_EXPORT __attribute__((visibility("default")))
#define SPARSP_HIDDEN __attribute__((visibility("hidden")))
