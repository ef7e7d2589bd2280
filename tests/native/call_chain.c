/* For NativeCall.java: static functions that only unwind tables can step through. */

static void spin_in_native(int count) {
    for (volatile int i = 0; i < count; i++) {
    }
}

/* The variable-length array makes the frame's size unknown to an instruction emulator. */
static int call_with_array(int length) {
    volatile char array[length];
    array[0] = 1;
    spin_in_native(200000000);
    return array[0];
}

int Java_NativeCall_run(void) {
    volatile int length = 100;
    return call_with_array(length) + 1;
}
