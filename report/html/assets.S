/* The page's sources, as the strings that html.h declares. */
    .macro embed name, path
    .globl \name
\name:
    .incbin "\path"
    .byte 0
    .endm

    .section .rodata
    embed html_page, "report/html/page.html"
    embed html_style, "report/html/page.css"
    embed html_script, "report/html/page.js"

    .section .note.GNU-stack, "", @progbits
