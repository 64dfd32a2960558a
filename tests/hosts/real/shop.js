// Waits twice in libscripted, whose path is the argument: interpreted, and then compiled.
const native = { exports: {} };
process.dlopen(native, process.argv[2]);

function restock() {
    native.exports();
}

%PrepareFunctionForOptimization(restock);
for (let round = 0; round < 2; round++) {
    restock();
    %OptimizeFunctionOnNextCall(restock);
}
