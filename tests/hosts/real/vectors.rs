//! Threads that allocate vectors, and one that panics and is caught.
use std::thread;

fn fill() -> usize {
    (0..200_000).map(|i| Vec::<u8>::with_capacity(2000 + i % 3000).capacity()).sum()
}

fn main() {
    let threads: Vec<_> = (0..4).map(|_| thread::spawn(fill)).collect();
    let total: usize = threads.into_iter().map(|thread| thread.join().unwrap()).sum();
    let caught = thread::spawn(|| panic!("on purpose")).join().is_err();
    println!("{} {}", total, caught);
}
