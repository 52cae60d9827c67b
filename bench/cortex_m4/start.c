/* Starts a program on qemu's mps2-an386 board. Newlib's _start does the rest by semihosting. */
extern void _start(void);

static void reset(void) {
  *(volatile unsigned *)0xE000ED88 |= 0xF << 20; /* turns the floating-point unit on */
  __asm volatile("dsb; isb");
  _start();
}

__attribute__((section(".vectors"), used)) static void (*const vectors[])(void) = {
    (void (*)(void))0x20010000, reset};
