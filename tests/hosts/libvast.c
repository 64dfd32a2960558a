/* Puts more address space between the libraries on either side of it than a direct call spans. */
__asm__(".pushsection .lbss, \"aw\", %nobits; .zero 3 << 30; .popsection");
