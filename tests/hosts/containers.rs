//! A wait under Vec and one under HashMap, in a thread. The tests build it with the hosts' support.
use std::collections::HashMap;

extern "C" {
    static force: usize; // its first field: the size of a block that needs the lock
    fn force_init();
    fn force_begin();
    fn force_end();
}

struct Shelf(Vec<u8>, HashMap<u64, u64>);

trait Fill {
    fn fill(&mut self, bytes: usize);
}

impl Fill for Shelf {
    #[inline(never)]
    fn fill(&mut self, bytes: usize) {
        unsafe { force_begin() };
        self.0.resize(bytes, 1);
        unsafe { force_end() };
        unsafe { force_begin() };
        self.1.reserve(bytes / 16);
        unsafe { force_end() };
    }
}

fn main() {
    unsafe { force_init() };
    let worker = std::thread::spawn(|| {
        let mut shelf = Shelf(Vec::new(), HashMap::new());
        shelf.fill(unsafe { force });
        println!("{:p} {}", shelf.0.as_ptr(), shelf.1.capacity());
    });
    worker.join().unwrap();
}
