#pragma once

// Zig's copy of macOS's headers lacks this one.

#include <sys/types.h>

extern "C" int setxattr(const char* path, const char* name, const void* value, size_t size,
                        u_int32_t position, int options);
