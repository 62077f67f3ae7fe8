#include "sparsp/sparsp.h"

const char* sparsp_version() { return SPARSP_VERSION; }
