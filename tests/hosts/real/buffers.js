// Workers that allocate outside the JavaScript heap.
const { Worker, isMainThread, parentPort } = require("worker_threads");

if (isMainThread) {
    const totals = [1, 2, 3, 4].map(
        () => new Promise((resolve) => new Worker(__filename).on("message", resolve)));
    Promise.all(totals).then(console.log);
} else {
    let total = 0;
    for (let i = 0; i < 30000; i++)
        total += Buffer.allocUnsafeSlow(2000 + i % 3000).length;
    parentPort.postMessage(total);
}
