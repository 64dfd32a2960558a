//! One wait under a generic function in a module. The tests build it, with the hosts' support.
extern "C" {
    static force: usize; // its first field: the size of a block that needs the lock
    fn force_init();
    fn force_begin();
    fn force_end();
}

mod shop {
    #[inline(never)]
    pub fn make_room<Item>(count: usize) -> Vec<Item> {
        unsafe { super::force_begin() };
        let items = Vec::with_capacity(count); // in make_room
        unsafe { super::force_end() };
        items
    }
}

fn main() {
    unsafe { force_init() };
    let items = shop::make_room::<u8>(unsafe { force });
    println!("{:p}", items.as_ptr());
}
