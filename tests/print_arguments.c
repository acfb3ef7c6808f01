/* Stands in for curl.exe under Wine: saves the arguments that it was given, as UTF-16 with a NUL after each. */
#include <stdio.h>
#include <wchar.h>

int wmain(int count, wchar_t **arguments) {
    FILE *file = fopen("arguments.bin", "wb");
    for (int i = 1; i < count; i++) fwrite(arguments[i], sizeof(wchar_t), wcslen(arguments[i]) + 1, file);
    return fclose(file);
}
