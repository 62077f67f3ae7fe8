add_library(sparsp_options INTERFACE)

# Argument structs are filled in part by design, hence no warning for missing initialisers.
set(cxx_options -Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers)
# GCC takes the files of a joined unit for headers, which should have no anonymous namespaces.
list(APPEND cxx_options $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
set(cuda_options -Xcompiler=-Wall,-Wextra)
if(SPARSP_WARNINGS_AS_ERRORS)
  list(APPEND cxx_options -Werror)
  list(APPEND cuda_options --Werror=all-warnings)
endif()
# Masks are counted bit by bit, and every x86-64 processor since 2008 has an instruction for it.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND cxx_options -mpopcnt)
endif()

target_compile_options(sparsp_options INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:${cxx_options}>"
  "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_options}>")

if(SPARSP_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(sparsp_options INTERFACE ${sanitizers} -D_GLIBCXX_ASSERTIONS -Wno-pass-failed)
  target_link_options(sparsp_options INTERFACE ${sanitizers})
endif()

# For code whose speed nobody sees, and which takes far longer to optimise than to run.
add_library(sparsp_quick_to_compile INTERFACE)
target_compile_options(sparsp_quick_to_compile INTERFACE -O0)
