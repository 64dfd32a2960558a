/* Puts more address space between the libraries on either side of it than a direct call spans.
 * Compile: -mcmodel=large */
char vast[(unsigned long)3 << 30];
