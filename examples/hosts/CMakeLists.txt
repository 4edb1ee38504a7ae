# Builds the hosts from the files that export_model.py has written into the build directory.
cmake_minimum_required(VERSION 3.20)
project(hosts C Fortran)

# These options come after the project's own, and undo any that would reorder the model's sums.
add_library(flow STATIC ${CMAKE_BINARY_DIR}/flow.c ${CMAKE_BINARY_DIR}/fastlvq_runtime.c)
target_include_directories(flow PUBLIC ${CMAKE_BINARY_DIR})
target_compile_features(flow PRIVATE c_std_99)
target_compile_options(flow PRIVATE
  "$<$<C_COMPILER_ID:GNU,Clang,AppleClang>:-O2;-fno-fast-math;-ffp-contract=off>"
  "$<$<C_COMPILER_ID:IntelLLVM>:-fp-model=precise>")

add_executable(c_host host.c)
add_executable(reloading_host reloading_host.c)
add_executable(fortran_host ${CMAKE_BINARY_DIR}/flow_module.f90 host.f90)
foreach(host c_host reloading_host fortran_host)
  target_link_libraries(${host} PRIVATE flow)
endforeach()
