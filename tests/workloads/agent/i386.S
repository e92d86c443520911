// A 32-bit program that maps the libjvm.so of its folder, says that it is ready, and waits for its input to end.
    .macro call_kernel number, first, second, third
    mov $\number, %eax
    mov \first, %ebx
    mov \second, %ecx
    mov \third, %edx
    int $0x80
    .endm

    .globl _start
_start:
    call_kernel 5, $library, $0, $0 // open
    mov %eax, %edi
    mov $2, %esi // MAP_PRIVATE
    xor %ebp, %ebp
    call_kernel 192, $0, $4096, $5 // mmap2, to read and execute
    call_kernel 4, $1, $ready, $6 // write
    call_kernel 3, $0, %esp, $1 // read
    call_kernel 1, $0, $0, $0 // exit

library: .asciz "libjvm.so"
ready: .ascii "ready\n"
