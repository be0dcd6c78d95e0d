/* A panic aborts and the binary is stripped, so nothing needs these tables. Under LTO no flag of rustc drops them. */
SECTIONS { /DISCARD/ : { *(.eh_frame) *(.gcc_except_table .gcc_except_table.*) } } INSERT AFTER .text;
