// A hundred thousand functions, each with a symbol and call-frame information.
.macro function
    .type function_\@, %function
function_\@:
    .cfi_startproc
    ret
    .cfi_endproc
    .size function_\@, . - function_\@
.endm

.text
.rept 100000
    function
.endr

.section .note.GNU-stack, "", %progbits
