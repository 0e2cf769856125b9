# What a program that links the library needs. This file is installed, and find_package(quantize) reads it too.
find_package(absl ${quantize_find_mode})
find_package(Protobuf ${quantize_find_mode})
find_package(Threads ${quantize_find_mode})
find_package(PkgConfig ${quantize_find_mode})
if(PkgConfig_FOUND)
  pkg_check_modules(FormatLibraries ${quantize_find_mode} IMPORTED_TARGET libisal libzip snappy sndfile stb)
endif()
