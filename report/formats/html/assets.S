/* The page's sources, as the strings that html.c declares. */
    .macro embed name, path
    .globl \name
\name:
    .incbin "\path"
    .byte 0
    .endm

    .section .rodata
    embed html_page, "report/formats/html/page.html"
    embed html_style, "report/formats/html/page.css"
    embed html_script, "report/formats/html/page.js"

    .section .note.GNU-stack, "", %progbits
