"""What the tests of the HTML report share."""
from pytest import approx

from reports import frame, stack

SHOP = [stack("parse serve main", 60, wait_ns=1000),
        stack("evict serve main", 30, wait_ns=8000, operation="free"),
        stack("flush main", 10, wait_ns=1000)]

# Twelve lines with many short waits, and line 120 with one that is 88% of the waiting.
STALL = [*(stack([frame("handle", line=line), frame("main")], 100, 1000) for line in range(11, 23)),
         stack([frame("handle", line=120), frame("main")], 1, 88000)]

PUT = "void shop::Cache<shop::Quote>::put(std::string const&)"


def put_under(library_function, count, line):
    return stack([frame(library_function, file="/usr/include/c++/12/bits/stl_vector.h"),
                  frame(PUT, file="/src/shop/orders.cpp", line=line, inlined=True), frame("main")],
                 count)


ORDERS = [put_under("std::vector<char>::resize(unsigned long)", 40, 20),
          put_under("std::vector<char>::reserve(unsigned long)", 30, 22),
          put_under("std::vector<char>::push_back(char&&)", 20, 22), SHOP[2]]


def shares(page):
    """The share of the graph's width that each labelled box has."""
    return dict(page.each(".box", "[e.textContent, e.offsetWidth / e.parentNode.offsetWidth]"))


def share(fraction):
    return approx(fraction, abs=0.005)


def words(texts):
    return [" ".join(text.split()) for text in texts]
