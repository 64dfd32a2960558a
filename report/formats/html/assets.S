/* The page's sources, as the strings that html.c declares. Each is its files, one after another. */
    .macro embed name, files:vararg
    .globl \name
\name:
    .irp file, \files
    .incbin "report/formats/html/\file"
    .endr
    .byte 0
    .endm

    .section .rodata
    embed html_page, page.html
    embed html_style, page.css
    embed html_script, words.js, view.js, tree.js, graph.js, details.js, page.js

    .section .note.GNU-stack, "", %progbits
