/* Debian builds LLVM's unwinder against glibc, whose fortified fprintf musl does not have. */
#include <stdarg.h>
#include <stdio.h>

int __fprintf_chk(FILE *stream, int level, const char *format, ...) {
    (void)level;
    va_list arguments;
    va_start(arguments, format);
    int written = vfprintf(stream, format, arguments);
    va_end(arguments);
    return written;
}
