// A 32-bit Arm program that sleeps for a second.
    .globl _start
_start:
    adr r0, second
    mov r1, #0
    mov r7, #162 // nanosleep
    svc #0
    mov r0, #0
    mov r7, #1 // exit
    svc #0
second:
    .long 1, 0
