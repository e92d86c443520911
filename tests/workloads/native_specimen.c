// A library with one of each oddity in its symbols and call-frame information. It is read, never run.

__attribute__((noinline)) static int hidden_work(int value)
{
    volatile int slots[8] = { value };
    return slots[0];
}

int exported_work(int value);
int exported_work(int value)
{
    return hidden_work(value) + 1;
}
int internal_alias_of_exported_work(int value) __attribute__((alias("exported_work")));

int exported_variable = 1;

static void *choose(void)
{
    return (void *)hidden_work;
}
int chosen_at_load(int value) __attribute__((ifunc("choose")));

#define FUNCTION(name, body) \
    __asm__(".text\n.globl " #name "\n.type " #name ",@function\n" #name ":\n" body "\n.size " #name ",.-" #name)
#define WITH_CFI(body) ".cfi_startproc\n" body "\nnop\nret\n.cfi_endproc"

FUNCTION(outer, "nop\n.globl inner\n.type inner,@function\ninner: nop\n.size inner,1\n.globl label\nlabel: nop\nret");
__asm__("int3\nint3\n.globl sizeless\nsizeless:\n" WITH_CFI("nop"));

// DW_CFA_offset_extended, for register 100 million
FUNCTION(names_a_huge_register, WITH_CFI(".cfi_escape 0x05, 0x80, 0xc2, 0xd7, 0x2f, 1"));
// DW_CFA_def_cfa_expression: skip -3
FUNCTION(loops_for_ever, WITH_CFI(".cfi_escape 0x0f, 3, 0x2f, 0xfd, 0xff"));
// The same: lit1; bra +2; lit0; deref; breg7 0; lit2; lit12; mul; plus; lit16; swap; swap; minus
FUNCTION(
    computes_its_frame,
    WITH_CFI(
        ".cfi_escape 0x0f, 16, 0x31, 0x28, 2, 0, 0x30, 0x06, 0x77, 0, 0x32, 0x3c, 0x1e, 0x22, 0x40, 0x16, 0x16, 0x1c"));
FUNCTION(returns_through_a_register, WITH_CFI(".cfi_def_cfa_offset 0\n.cfi_register rip, rdi"));

FUNCTION(_ZN5shape4areaEi, "ret");
FUNCTION(_ZN5shape4areaEd, "ret");
FUNCTION(_ZN5shape4drawEv, "ret");

// A table as Go 1.20 writes it, for one function: the header, its name, its frame sizes, the index and its record.
FUNCTION(go_code, ".Lgo_code: nop\nnop\nnop\nret");
__asm__(".pushsection .gopclntab,\"a\"\n"
        "0: .long 0xfffffff1\n.byte 0, 0, 1, 8\n.quad 1, 0, 0, 1f - 0b, 0, 0, 2f - 0b, 3f - 0b\n"
        "1: .asciz \"main.work\"\n"
        "2: .byte 0, 2, 1, 16, 2, 15, 1, 0\n"
        "3: .long 0, 4f - 3b, 4\n"
        "4: .long 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0\n"
        ".popsection\n.pushsection .go.module,\"aw\"\n.zero 176\n.quad .Lgo_code\n.popsection");
