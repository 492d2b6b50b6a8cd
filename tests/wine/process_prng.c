/* Rust's standard library imports this function from bcryptprimitives.dll, which Wine 8.0 lacks. */
#include <windows.h>
#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *buffer, SIZE_T length) { return RtlGenRandom(buffer, length); }
